package verdict

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// HoldAnnotation on a node keeps Lifeboat off its pods. The value is the reason.
const HoldAnnotation = "lifeboat.dev/hold"

// Node is the state of a node at one moment.
type Node struct {
	Name string
	// Ready is the status of the Ready condition, and Since is when it last changed.
	Ready corev1.ConditionStatus
	Since time.Time
	// FreshUntil is when the Lease runs out. It is zero if the Lease is not fresh.
	FreshUntil time.Time
	// FencedBy is the key of the taint that proves the node to be off, if one does.
	FencedBy string
	// Held is whether the node has HoldAnnotation, and HoldReason is its value.
	Held       bool
	HoldReason string

	created  time.Time
	fencedAt time.Time
	taints   []corev1.Taint
	// evictionTaint is Kubernetes' own NoExecute taint, once it has arrived.
	evictionTaint *corev1.Taint
}

// Down reports whether Ready is anything but True.
func (n Node) Down() bool { return n.Ready != corev1.ConditionTrue }

// Fenced reports whether the node is known to be powered off.
func (n Node) Fenced() bool { return n.FencedBy != "" }

// LeaseFresh reports whether the node's kubelet shows signs of life.
func (n Node) LeaseFresh() bool { return !n.FreshUntil.IsZero() }

// Node reads a node's state. The lease is nil only if the node has none, or if
// the node is Ready and its Lease does not matter to the caller.
func (r Rules) Node(node *corev1.Node, lease *coordinationv1.Lease, now time.Time) Node {
	n := Node{Name: node.Name, created: node.CreationTimestamp.Time, taints: node.Spec.Taints}
	n.Ready, n.Since = Readiness(node)
	n.HoldReason, n.Held = node.Annotations[HoldAnnotation]
	if expiry := leaseExpiry(lease); expiry.After(now) {
		n.FreshUntil = expiry
	}
	for _, taint := range node.Spec.Taints {
		if isEvictionTaint(taint) {
			n.evictionTaint = ptr.To(taint)
		}
		if n.Down() && !n.LeaseFresh() && r.provesOff(taint, lease) {
			n.FencedBy = taint.Key
			n.fencedAt = later(n.Since, leaseExpiry(lease))
			if taint.TimeAdded != nil && taint.TimeAdded.Time.Before(now) {
				n.fencedAt = later(n.fencedAt, taint.TimeAdded.Time)
			}
		}
	}
	return n
}

// Readiness returns the status of a node's Ready condition and when it last
// changed. A node that has never reported has been Unknown since its creation.
func Readiness(node *corev1.Node) (corev1.ConditionStatus, time.Time) {
	status, since := corev1.ConditionUnknown, node.CreationTimestamp.Time
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		if condition.Status == corev1.ConditionTrue || condition.Status == corev1.ConditionFalse {
			status = condition.Status
		}
		if !condition.LastTransitionTime.IsZero() {
			since = condition.LastTransitionTime.Time
		}
	}
	return status, since
}

// IsDown reports whether a node's Ready condition is anything but True.
func IsDown(node *corev1.Node) bool {
	status, _ := Readiness(node)
	return status != corev1.ConditionTrue
}

// DownTaint is the taint that Kubernetes gives a down node with that Ready status.
func DownTaint(ready corev1.ConditionStatus, effect corev1.TaintEffect) corev1.Taint {
	if ready == corev1.ConditionFalse {
		return corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: effect}
	}
	return corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect}
}

func isEvictionTaint(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoExecute &&
		(taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
}

// provesOff reports whether a taint is evidence that a node is powered off. Our
// own out-of-service taint is a consequence of such evidence, and must not outlive it.
func (r Rules) provesOff(taint corev1.Taint, lease *coordinationv1.Lease) bool {
	return slices.Contains(r.FencedTaints, taint.Key) && !isOurOutOfService(taint) && !livedAfter(taint, lease)
}

func livedAfter(taint corev1.Taint, lease *coordinationv1.Lease) bool {
	return taint.TimeAdded != nil && lease != nil && lease.Spec.RenewTime != nil &&
		taint.TimeAdded.Time.Before(lease.Spec.RenewTime.Time)
}

func leaseExpiry(lease *coordinationv1.Lease) time.Time {
	const kubeletLeaseSeconds = 40
	if lease == nil || lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	seconds := ptr.Deref(lease.Spec.LeaseDurationSeconds, kubeletLeaseSeconds)
	return lease.Spec.RenewTime.Add(time.Duration(seconds) * time.Second)
}
