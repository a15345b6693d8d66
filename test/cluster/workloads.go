package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CreateNamespace creates a namespace that accepts pods at once.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := c.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return c.ensureServiceAccount(ctx, name, defaultServiceAccount)
}

// CreateResourceQuota creates a quota and waits for its first count, before
// which admission does not enforce it. It needs the controller manager.
func (c *Cluster) CreateResourceQuota(ctx context.Context, quota *corev1.ResourceQuota) error {
	quotas := c.Client.CoreV1().ResourceQuotas(quota.Namespace)
	if _, err := quotas.Create(ctx, quota, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating quota %s/%s: %w", quota.Namespace, quota.Name, err)
	}
	return Eventually(ctx, "quota "+quota.Name+" to be counted", func(ctx context.Context) (bool, error) {
		counted, err := quotas.Get(ctx, quota.Name, metav1.GetOptions{})
		return err == nil && len(counted.Status.Used) == len(quota.Spec.Hard), err
	})
}

// CreatePod creates a pod that admission should accept. It tries again while the
// pod is forbidden, because admission learns of quotas, their status and priority
// classes through caches.
func (c *Cluster) CreatePod(ctx context.Context, pod *corev1.Pod) (created *corev1.Pod, err error) {
	waitErr := Eventually(ctx, "pod "+pod.Name+" to be admitted", func(ctx context.Context) (bool, error) {
		if created, err = c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}); apierrors.IsForbidden(err) {
			return false, err
		}
		return true, nil
	})
	return created, cmp.Or(waitErr, err)
}

// WaitRunning waits until count pods of a built workload are Ready, are not
// being deleted and really run, and returns them.
func (c *Cluster) WaitRunning(ctx context.Context, namespace, app string, count int) ([]corev1.Pod, error) {
	var running []corev1.Pod
	what := fmt.Sprintf("%d running pods of %s/%s", count, namespace, app)
	err := Await(ctx, what, func(ctx context.Context) (bool, error) {
		pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: AppLabel + "=" + app})
		if err != nil {
			return false, err
		}
		running = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || !PodReady(&pod) || !c.answers(&pod)
		})
		if len(running) != count {
			return false, fmt.Errorf("%d are running", len(running))
		}
		return true, nil
	})
	return running, err
}

// answers reports whether a pod really runs, and its peers can reach it.
func (c *Cluster) answers(pod *corev1.Pod) bool {
	kubelet := c.Kubelet(pod.Spec.NodeName)
	return kubelet != nil && kubelet.reachable() && kubelet.Runs(pod)
}
