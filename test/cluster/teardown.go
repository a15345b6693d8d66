package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"
)

const teardownTimeout = 2 * time.Minute

// ownerResources lists each owner before what it owns, so that nothing deleted
// is made again.
var ownerResources = []schema.GroupVersionResource{
	batchv1.SchemeGroupVersion.WithResource("cronjobs"),
	batchv1.SchemeGroupVersion.WithResource("jobs"),
	appsv1.SchemeGroupVersion.WithResource("deployments"),
	appsv1.SchemeGroupVersion.WithResource("replicasets"),
	appsv1.SchemeGroupVersion.WithResource("statefulsets"),
	appsv1.SchemeGroupVersion.WithResource("daemonsets"),
	corev1.SchemeGroupVersion.WithResource("replicationcontrollers"),
}

// Stop deletes every workload, owners first, fails if an orphan is left, and in
// any case calls [Cluster.Close]. Like the other teardowns, it works with a
// context that has already ended, as after Ctrl-C or in a test's cleanup.
func (c *Cluster) Stop(ctx context.Context) error {
	if c.lifetime.Err() != nil || c.APIServer().Exited() {
		return c.Close()
	}
	ctx, cancel := teardownContext(ctx)
	defer cancel()
	return errors.Join(c.removeWorkloads(ctx, metav1.NamespaceAll), c.Close())
}

// RemoveNamespace deletes a namespace's workloads, owners first, and fails if an
// orphan is left. The empty namespace then takes Kubernetes a few seconds to
// delete, so do not use its name again.
func (c *Cluster) RemoveNamespace(ctx context.Context, name string) error {
	ctx, cancel := teardownContext(ctx)
	defer cancel()
	if err := c.removeWorkloads(ctx, name); err != nil {
		return err
	}
	err := c.Client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{})
	return ignoreNotFound(err)
}

// RemoveWorkloads is [Cluster.RemoveNamespace], but leaves the namespace and its other
// objects. To delete those, Kubernetes sends several requests for every kind of object.
func (c *Cluster) RemoveWorkloads(ctx context.Context, namespace string) error {
	ctx, cancel := teardownContext(ctx)
	defer cancel()
	return c.removeWorkloads(ctx, namespace)
}

// Remove deletes the Node, its Lease and any pod that is still bound to it.
// Remove namespaces first, or their controllers will replace those pods.
func (k *Kubelet) Remove(ctx context.Context) error {
	ctx, cancel := teardownContext(ctx)
	defer cancel()
	k.SetFirewall(false)
	k.setHealth(stopped) // That closes its port.
	k.end()
	k.cluster.fleet.remove(k.Name)
	for key := range k.allSandboxes() {
		k.destroySandbox(key)
	}
	client := k.cluster.Client
	return errors.Join(
		ignoreNotFound(client.CoreV1().Nodes().Delete(ctx, k.Name, metav1.DeleteOptions{})),
		ignoreNotFound(client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete(ctx, k.Name, metav1.DeleteOptions{})),
		Eventually(ctx, "the pods of node "+k.Name+" to go", func(ctx context.Context) (bool, error) {
			return true, k.cluster.sweepPods(ctx, metav1.NamespaceAll, "spec.nodeName="+k.Name)
		}),
	)
}

func teardownContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), teardownTimeout)
}

// removeWorkloads sweeps until it finds nothing, because a controller with a
// stale cache can make one more pod after its object has gone.
func (c *Cluster) removeWorkloads(ctx context.Context, namespace string) error {
	c.stopFlinkJobs(namespace)
	client, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	return Eventually(ctx, "workloads to go", func(ctx context.Context) (bool, error) {
		var left []error
		for _, resource := range ownerResources {
			left = append(left, sweepOwners(ctx, client.Resource(resource), namespace))
		}
		return true, errors.Join(append(left, c.sweepPods(ctx, namespace, ""))...)
	})
}

func (c *Cluster) stopFlinkJobs(namespace string) {
	c.mu.Lock()
	jobs := slices.Clone(c.flinkJobs)
	c.mu.Unlock()
	for _, job := range jobs {
		if namespace == metav1.NamespaceAll || namespace == job.options.Namespace {
			job.Stop()
		}
	}
}

// sweepOwners deletes what it finds. It returns nil only if it found nothing.
func sweepOwners(ctx context.Context, client metadata.Getter, namespace string) error {
	owners, err := client.Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(owners.Items) == 0 {
		return err
	}
	// A Job's default is to orphan its pods.
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	for _, owner := range owners.Items {
		if err := client.Namespace(owner.Namespace).Delete(ctx, owner.Name, options); ignoreNotFound(err) != nil {
			return err
		}
	}
	return fmt.Errorf("%d owners were left, such as %s/%s", len(owners.Items), owners.Items[0].Namespace, owners.Items[0].Name)
}

// sweepPods force-deletes what it finds, since the node may be dead. It returns
// nil only if it found nothing.
func (c *Cluster) sweepPods(ctx context.Context, namespace, fieldSelector string) error {
	pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
	if err != nil || len(pods.Items) == 0 {
		return err
	}
	for i := range pods.Items {
		if err := c.forceDelete(ctx, &pods.Items[i]); ignoreNotFound(err) != nil {
			return err
		}
	}
	return fmt.Errorf("%d orphans were left, such as pod %s/%s", len(pods.Items), pods.Items[0].Namespace, pods.Items[0].Name)
}

func (c *Cluster) forceDelete(ctx context.Context, pod *corev1.Pod) error {
	pods := c.Client.CoreV1().Pods(pod.Namespace)
	if len(pod.Finalizers) > 0 {
		patch := []byte(`{"metadata":{"finalizers":null}}`)
		if _, err := pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return pods.Delete(ctx, pod.Name, deleteNow())
}
