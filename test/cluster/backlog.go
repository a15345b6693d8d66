package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	backlogLabel = "test.lifeboat.dev/backlog"
	urgentClass  = "test-urgent"
)

// Urgent returns an option that gives a pod more than the default priority. It
// creates the PriorityClass if need be.
func (c *Cluster) Urgent(ctx context.Context) (PodOption, error) {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgentClass}, Value: 1000}
	if _, err := c.Client.SchedulingV1().PriorityClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("creating PriorityClass %s: %w", urgentClass, err)
	}
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = urgentClass }, nil
}

// CreateBacklog creates Jobs like [NewJob]'s, every second one [Cluster.Urgent].
// It returns once a scheduler has bound or refused the pod of each.
func (c *Cluster) CreateBacklog(ctx context.Context, namespace string, jobs int, options ...PodOption) error {
	urgent, err := c.Urgent(ctx)
	if err != nil {
		return err
	}
	for i := range jobs {
		job := NewJob(namespace, fmt.Sprint("backlog-", i), options...)
		job.Spec.Template.Labels[backlogLabel] = "true"
		if i%2 == 1 {
			urgent(&job.Spec.Template)
		}
		if _, err := c.Client.BatchV1().Jobs(namespace).Create(ctx, job, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("creating Job %s/%s: %w", namespace, job.Name, err)
		}
	}
	return Eventually(ctx, "a scheduler to see the backlog of "+namespace, func(ctx context.Context) (bool, error) {
		pods, err := c.Backlog(ctx, namespace)
		unseen := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return ScheduledCondition(&pod).Status == "" })
		return len(pods) >= jobs && !unseen, err
	})
}

// Backlog returns the pods of a namespace's backlog.
func (c *Cluster) Backlog(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: backlogLabel})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// InBacklog reports whether a pod comes from [Cluster.CreateBacklog].
func InBacklog(pod *corev1.Pod) bool { return metav1.HasLabel(pod.ObjectMeta, backlogLabel) }
