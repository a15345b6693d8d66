package kubectl

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// blocker is something that keeps a pod from going, or its replacement from starting.
type blocker struct {
	// Kind is Finalizer, Volume, ResourceQuota, SchedulingQuota, or the reason of a verdict.
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func (o *obstacles) ofNode(node *corev1.Node) []blocker {
	if volumes := o.awaitedVolumes(node); len(volumes) > 0 {
		return []blocker{volumeBlocker(node.Name, volumes)}
	}
	return nil
}

// awaitedVolumes are those that Kubernetes will not detach at once.
func (o *obstacles) awaitedVolumes(node *corev1.Node) []string {
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }) {
		return nil
	}
	return slices.Sorted(slices.Values(o.attached[node.Name]))
}

func volumeBlocker(node string, volumes []string) blocker {
	return blocker{Kind: "Volume", Message: fmt.Sprintf(
		"volume %s is detached only six minutes after its pod is gone. If the node is powered off, skip the wait: kubectl lifeboat fence %s",
		strings.Join(volumes, ", "), node)}
}

func (o *obstacles) ofPod(pod *corev1.Pod, node *corev1.Node, judged judgedPod) []blocker {
	var blockers []blocker
	if judged.Pod != nil {
		blockers = verdictBlockers(pod, judged.Verdict)
		if judged.AfterEviction != nil {
			blockers = append(blockers, verdictBlockers(pod, *judged.AfterEviction)...)
		}
		if judged.Verdict.Reason == verdict.NodeLost {
			return nil // It has no replacement.
		}
	}
	if _, others := judged.rules.Finalizers(pod); len(others) > 0 && !isOnlyJobTracking(others) {
		blockers = append(blockers, blocker{Kind: "Finalizer", Message: fmt.Sprintf(
			"the pod object stays until the finalizer %s is gone. Check its controller, or add it to removeFinalizers", strings.Join(others, ", "))})
	}
	awaited := o.awaitedVolumes(node)
	for _, claim := range claimsOf(pod) {
		if volume := o.volumeOf[claim]; slices.Contains(awaited, volume) {
			blockers = append(blockers, volumeBlocker(node.Name, []string{volume}))
		}
	}
	return slices.Concat(blockers, o.fullNativeQuotas(pod), o.fullQuotas(pod))
}

func isOnlyJobTracking(finalizers []string) bool {
	return slices.Equal(finalizers, []string{batchv1.JobTrackingFinalizer})
}

func verdictBlockers(pod *corev1.Pod, v verdict.Verdict) []blocker {
	var advice string
	switch v.Reason {
	case verdict.Exclusive:
		advice = fmt.Sprintf("If the node is powered off: kubectl lifeboat fence %s. If a second copy does no harm: kubectl annotate pod -n %s %s %s=true",
			pod.Spec.NodeName, pod.Namespace, pod.Name, verdict.ForceRemoveAnnotation)
	case verdict.OptedOut:
		advice = "Take that annotation off to allow its removal"
	case verdict.RemovalDisabled:
		advice = "Change the policy to allow its removal"
	case verdict.EvictionBlocked:
		advice = "Relax the budget, or delete the pod yourself"
	case verdict.EvictionLimit:
		advice = "It is tried again in the next cycle"
	default:
		return nil
	}
	return []blocker{{Kind: string(v.Reason), Message: v.Detail + ". " + advice}}
}
