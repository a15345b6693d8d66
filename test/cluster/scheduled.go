package cluster

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ScheduledCondition returns a pod's PodScheduled condition, which is empty until
// a scheduler has bound or refused the pod.
func ScheduledCondition(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// RefusedForQuota reports whether a scheduler says that some kind of quota keeps a
// pod Pending, whichever reason it gives the condition.
func RefusedForQuota(pod *corev1.Pod) bool {
	condition := ScheduledCondition(pod)
	return condition.Status == corev1.ConditionFalse && strings.Contains(condition.Message, "Quota")
}
