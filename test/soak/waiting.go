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
	// The docs give no time. This is enough for the writes to a whole burst, at the default request limit.
	unschedulableLimit = 10 * time.Second
)

// isUndecided reports whether a pod is neither bound nor says that it waits for quota.
func isUndecided(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && cluster.ScheduledCondition(pod).Reason != reasonWaitingForQuota
}

// judgeWaiting judges each stretch of time for which a pod gave one reason for a
// quota's refusal. One that is not over yet counts up to the end of the record.
func (f *findings) judgeWaiting() {
	open, takeovers := map[types.UID]*version{}, f.takeovers()
	judge := func(first *version, until time.Time, ended ...*version) {
		f.require(waitsQuietly, event{what: "A pod that stayed Unschedulable"}.with(first).with(ended...),
			quotaReason(first) != corev1.PodReasonUnschedulable || timeWithLeader(first.latest, until, takeovers) <= unschedulableLimit)
	}
	for _, v := range f.allPods {
		first := open[v.Pod.UID]
		if first != nil && quotaReason(first) == quotaReason(v) {
			continue
		}
		if first != nil {
			judge(first, v.earliest, v)
			delete(open, v.Pod.UID)
		}
		if quotaReason(v) != "" {
			open[v.Pod.UID] = v
		}
	}
	for _, v := range f.allPods {
		if open[v.Pod.UID] == v {
			judge(v, f.Ended)
		}
	}
}

// quotaReason returns the reason that a pod gives for a quota's refusal, if any.
func quotaReason(v *version) string {
	if v.Deleted || !cluster.RefusedForQuota(v.Pod) {
		return ""
	}
	return cluster.ScheduledCondition(v.Pod).Reason
}

// timeWithLeader returns how much of the time between two moments a scheduler was at work.
func timeWithLeader(from, to time.Time, takeovers []takeover) time.Duration {
	length := to.Sub(from)
	for _, t := range takeovers {
		overlap := min(t.first.latest.Sub(from), to.Sub(from)) - max(t.last.earliest.Sub(from), 0)
		length -= max(overlap, 0)
	}
	return length
}
