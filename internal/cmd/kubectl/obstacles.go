package kubectl

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// obstacles are the objects, outside any verdict, that can delay a replacement.
type obstacles struct {
	// attached has the names of the volumes that are attached to each node.
	attached map[string][]string
	// volumeOf has the volume behind each claim of a pod on a node with attachments.
	volumeOf       map[types.NamespacedName]string
	resourceQuotas []corev1.ResourceQuota
	quotas         []v1alpha1.SchedulingQuota
}

// gatherObstacles turns each failure into a warning.
func gatherObstacles(ctx context.Context, c *cluster, nodes []*plan.Node, namespace string) *obstacles {
	o := &obstacles{attached: map[string][]string{}, volumeOf: map[types.NamespacedName]string{}}
	if len(nodes) == 0 {
		return o
	}
	if list, err := apicall.List(ctx, c.Caller, c.Client.StorageV1().VolumeAttachments().List, metav1.ListOptions{}); err != nil {
		c.warn("attached volumes are not shown: %v", err)
	} else {
		o.addAttachments(list.Items)
	}
	for _, node := range nodes {
		for i := range node.Pods {
			if pod := node.Pods[i].Pod; len(o.attached[node.Object.Name]) > 0 && (namespace == "" || pod.Namespace == namespace) {
				o.addClaims(ctx, c, pod)
			}
		}
	}
	o.resourceQuotas = c.nativeQuotas(ctx, namespace)
	if list, err := c.listQuotas(ctx, namespace); err == nil {
		o.quotas = list.Items
	} else if !apierrors.IsNotFound(err) { // Without the scheduler there is no CRD.
		c.warn("SchedulingQuotas are not shown: %v", err)
	}
	return o
}

func (c *cluster) nativeQuotas(ctx context.Context, namespace string) []corev1.ResourceQuota {
	list, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().ResourceQuotas(namespace).List, metav1.ListOptions{})
	if err != nil {
		c.warn("ResourceQuotas are not shown: %v", err)
		return nil
	}
	return list.Items
}

func (o *obstacles) addAttachments(attachments []storagev1.VolumeAttachment) {
	for i := range attachments {
		spec := attachments[i].Spec
		if volume := spec.Source.PersistentVolumeName; volume != nil && attachments[i].DeletionTimestamp == nil {
			o.attached[spec.NodeName] = append(o.attached[spec.NodeName], *volume)
		}
	}
}

func (o *obstacles) addClaims(ctx context.Context, c *cluster, pod *corev1.Pod) {
	for _, name := range claimsOf(pod) {
		claim, err := c.Claim(ctx, name.Namespace, name.Name)
		if err != nil {
			c.warn("the volumes of pods are not shown: %v", err)
		} else if claim != nil {
			o.volumeOf[name] = claim.Spec.VolumeName
		}
	}
}

func claimsOf(pod *corev1.Pod) []types.NamespacedName {
	var names []types.NamespacedName
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			names = append(names, types.NamespacedName{Namespace: pod.Namespace, Name: claim.ClaimName})
		}
	}
	return names
}
