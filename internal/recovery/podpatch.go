package recovery

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// podPatch is a strategic merge patch. Its UID cannot be changed, so it fails on another pod of the same name.
type podPatch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion,omitempty"`
		DropFinalizers  []string  `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
	} `json:"metadata"`
	Status *corev1.PodStatus `json:"status,omitempty"`
}

func failedPatch(pod *corev1.Pod, v verdict.Verdict, now time.Time) podPatch {
	message := "Lifeboat removed this pod: " + v.Detail
	status := &corev1.PodStatus{
		Conditions: []corev1.PodCondition{{
			Type:               corev1.DisruptionTarget,
			Status:             corev1.ConditionTrue,
			Reason:             verdict.PodReasonRemoved,
			Message:            message,
			LastTransitionTime: metav1.NewTime(now),
		}},
		ContainerStatuses:     withoutResources(pod.Status.ContainerStatuses),
		InitContainerStatuses: withoutResources(pod.Status.InitContainerStatuses),
	}
	if !verdict.IsFinished(pod) {
		status.Phase, status.Reason, status.Message = corev1.PodFailed, verdict.PodReasonRemoved, message
	}
	patch := podPatch{Status: status}
	patch.Metadata.UID, patch.Metadata.ResourceVersion = pod.UID, pod.ResourceVersion
	return patch
}

// withoutResources makes the quota controller count again. Past twice a pod's
// grace period it takes no notice of the phase, but it does of this.
func withoutResources(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	statuses = slices.Clone(statuses)
	for i := range statuses {
		statuses[i].Resources = nil
	}
	return statuses
}

func finalizerPatch(pod *corev1.Pod, finalizers []string) podPatch {
	var patch podPatch
	patch.Metadata.UID, patch.Metadata.DropFinalizers = pod.UID, finalizers
	return patch
}

// isMarked reports whether failedPatch has already been applied to a pod.
func isMarked(pod *corev1.Pod) bool {
	return verdict.IsFinished(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == verdict.PodReasonRemoved
	})
}

func (w *worker) patchPod(ctx context.Context, patch podPatch, subresources ...string) (*corev1.Pod, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return w.Plan.API.Client.CoreV1().Pods(w.pod.Namespace).Patch(ctx, w.pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, subresources...)
}
