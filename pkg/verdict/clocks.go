package verdict

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/managedfields"
	"lifeboat.dev/lifeboat/internal/times"
)

// A kubelet stamps its Lease and its Ready condition by its own clock, which may be
// wrong by any amount. The functions here give those times by the control plane's.

// clockSlack is how far two right clocks can seem to differ: times are cut to the
// second, and a request takes a moment.
const clockSlack = 2 * time.Second

// LastRenewal returns when a Ready node's Lease was last renewed, by the control plane's clock, or zero if that is not known.
func LastRenewal(lease *coordinationv1.Lease, now time.Time) time.Time {
	return lastRenewal(lease, corev1.ConditionTrue, now)
}

// lastRenewal returns when a Lease was last renewed, or zero if that is not known.
func lastRenewal(lease *coordinationv1.Lease, ready corev1.ConditionStatus, now time.Time) time.Time {
	if lease == nil || lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	stamped := lease.Spec.RenewTime.Time
	if write := managedfields.LastWrite(lease.ManagedFields, managedfields.RenewTime); write != nil {
		// The node's own time only adds the fraction of a second that the API server leaves out.
		return times.Min(times.Max(stamped, write.Time.Time), write.Time.Add(time.Second))
	}
	if !stamped.After(now.Add(clockSlack)) {
		return stamped
	}
	// A time in the future says nothing, which leaves Kubernetes' word on whether the kubelet is silent.
	if ready == corev1.ConditionUnknown {
		return time.Time{}
	}
	return now
}

// leaseExpiry returns when a Lease that was renewed at that time runs out, or zero.
func leaseExpiry(lease *coordinationv1.Lease, renewed time.Time) time.Time {
	if renewed.IsZero() {
		return time.Time{}
	}
	return renewed.Add(times.LeaseDuration(lease))
}

// readySince returns when a node's Ready condition last changed, given the time that
// Readiness has read. Only the change to Unknown is stamped by the control plane.
func readySince(node *corev1.Node, ready corev1.ConditionStatus, stamped, now time.Time) time.Time {
	if ready == corev1.ConditionUnknown {
		return stamped
	}
	since, reported := stamped, now
	if heartbeat, written := lastReport(node); !written.IsZero() {
		if skew := heartbeat.Sub(written); skew.Abs() > clockSlack {
			since = stamped.Add(-skew)
		}
		reported = written
	}
	// The node's clock has been set back since, if the change seems to follow its own report.
	believable := !since.After(reported.Add(clockSlack))
	switch tainted := notReadyTaintedAt(node); {
	case believable && ready == corev1.ConditionFalse:
		return times.Max(since, tainted) // The clock may also have been set forward since.
	case believable:
		return since
	case ready == corev1.ConditionTrue:
		return node.CreationTimestamp.Time
	case tainted.IsZero():
		return reported
	default:
		return tainted
	}
}

// lastReport returns when the kubelet last reported the Ready condition, by its own
// clock and by the API server's. Both are zero unless both are known.
func lastReport(node *corev1.Node) (heartbeat, written time.Time) {
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && !c.LastHeartbeatTime.IsZero() && !c.LastTransitionTime.IsZero()
	})
	if write := managedfields.LastWrite(node.ManagedFields, managedfields.ReadyHeartbeat); write != nil && i >= 0 {
		return node.Status.Conditions[i].LastHeartbeatTime.Time, write.Time.Time
	}
	return time.Time{}, time.Time{}
}

// notReadyTaintedAt returns when Kubernetes noticed that a node is Ready=False, or zero.
// The NoExecute taint would not do, as it can be minutes late.
func notReadyTaintedAt(node *corev1.Node) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeNotReady && taint.Effect == corev1.TaintEffectNoSchedule && taint.TimeAdded != nil {
			return taint.TimeAdded.Time
		}
	}
	return time.Time{}
}
