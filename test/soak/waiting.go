package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	reasonWaitingForQuota = "WaitingForQuota"
	// unschedulableLimit is how long a pod that waits for quota may say Unschedulable.
	// That is time for the writes to a whole burst, at the default request limit.
	unschedulableLimit = 10 * time.Second
)

// isUndecided reports whether a pod is neither bound nor says that it waits for quota.
func isUndecided(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && cluster.ScheduledCondition(pod).Reason != reasonWaitingForQuota
}

// judgeWaiting judges each stretch of time for which a pod gave one reason for a
// quota's refusal. One that is not over yet counts up to end.
func (f *findings) judgeWaiting(pods timeline[*corev1.Pod], freezes []freeze, end time.Time) {
	open := map[types.UID]event{}
	judge := func(e event, until time.Time) {
		f.require(waitsQuietly, e, e.what != corev1.PodReasonUnschedulable || timeWithLeader(e.time, until, freezes) <= unschedulableLimit)
		delete(open, e.pod.UID)
	}
	for _, v := range pods {
		pod, reason := v.object, ""
		if !v.deleted && cluster.RefusedForQuota(pod) {
			reason = cluster.ScheduledCondition(pod).Reason
		}
		e, found := open[pod.UID]
		if e.what == reason {
			continue
		}
		if found {
			judge(e, v.seen)
		}
		if reason != "" {
			open[pod.UID] = event{what: reason, pod: pod, time: v.seen}
		}
	}
	for _, e := range open {
		judge(e, end)
	}
}
