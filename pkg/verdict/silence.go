package verdict

import (
	"iter"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/silenttaint"
	"lifeboat.dev/lifeboat/internal/times"
)

// SilentTaint is the key of the taint that keeps new pods off a silent node, unless a profile has silentTaintKey.
const SilentTaint = silenttaint.DefaultKey

// Silence is what has been seen of a node that has stopped renewing its Lease, and whose machine does not answer.
type Silence struct {
	// Lease is the Lease as it was last seen, and UnchangedSince is from when, by Lifeboat's own clock.
	Lease          *coordinationv1.Lease
	UnchangedSince time.Time
	// AnsweredAt is when the machine last answered, or zero.
	AnsweredAt time.Time
}

// SilenceTimeout is for how long a Lease must go unrenewed. That is silentAfter, or
// longer for a kubelet that is set to renew less often than usual.
func SilenceTimeout(silentAfter time.Duration, lease *coordinationv1.Lease) time.Duration {
	return silentAfter + max(0, times.RenewalPeriod(lease)-times.RenewalPeriod(nil))
}

// ShownSilence returns the silence that a node's taint shows to a reader who has not watched its Lease, or nil.
func ShownSilence(node *corev1.Node, lease *coordinationv1.Lease, now time.Time) *Silence {
	i := slices.IndexFunc(node.Spec.Taints, silenttaint.Is)
	if i < 0 || IsDown(node) || heardAgain(node, node.Spec.Taints[i], lease, now) {
		return nil
	}
	return &Silence{Lease: lease, UnchangedSince: LastRenewal(lease, now)}
}

// SilentAt returns when these rules begin to treat a silent node as down. It is zero if they never do.
func (r Rules) SilentAt(n Node, s Silence) time.Time {
	if r.SilentAfter == 0 {
		return time.Time{}
	}
	heard := s.UnchangedSince
	if !n.Down() {
		heard = times.Max(heard, times.Max(n.Since, n.created)) // A returning kubelet may report Ready before it renews.
	}
	return times.Max(heard.Add(SilenceTimeout(r.SilentAfter, s.Lease)), s.AnsweredAt)
}

// WithSilence returns the state of a node that is silent, or was before Kubernetes called it down.
func (r Rules) WithSilence(n Node, s Silence, now time.Time) Node {
	if at := r.SilentAt(n, s); !at.After(now) {
		n.SilentSince = at
	}
	if !n.Down() {
		n.Silent, n.FreshUntil = true, time.Time{}
	}
	return n
}

// Renewal is what has been seen of a node's renewals of its Lease, by the control plane's clock.
type Renewal struct {
	// At is the time of the last one.
	At time.Time
	// GapFrom and GapUntil are the two renewals around the last that the node missed, or zero.
	GapFrom, GapUntil time.Time
}

// Renewed returns what is known of a node once its Lease has changed.
func (r Renewal) Renewed(lease *coordinationv1.Lease, now time.Time) Renewal {
	at := LastRenewal(lease, now)
	if !r.At.IsZero() && at.Sub(r.At) > times.RenewalPeriod(lease)*3/2 {
		r.GapFrom, r.GapUntil = r.At, at
	}
	r.At = at
	return r
}

// MissedRenewal returns when a node that has stopped renewing its Lease should have renewed it. It is zero for any other node.
func (n Node) MissedRenewal() time.Time {
	if n.LeaseFresh() || n.renewedAt.IsZero() {
		return time.Time{}
	}
	return n.renewalDue
}

// CountUnheard returns the brake for a node that has missed a renewal at that time.
// Others are the nodes that the brake has counted as up.
//
// Leases run out up to a renewal apart, so the first node of a mass failure would look alone.
// Another node therefore counts as up only if it has been heard from since this one should have been.
// Kubelets also return up to a minute apart, so one that was lost at that time counts until its cooldown ends.
func (r Rules) CountUnheard(b Brake, missed time.Time, others iter.Seq[Renewal], now time.Time) Brake {
	for other := range others {
		lostTogether := other.GapFrom.Before(missed) && !other.GapUntil.Before(missed)
		if other.At.Before(missed) || lostTogether && now.Before(other.GapUntil.Add(r.Cooldown)) {
			b.Down++
			b.Unheard++
		}
	}
	return b
}

// SilentTaints returns the taints that a node should have as far as silence goes, and whether they differ
// from those it has. Found is whether the caller has itself found the node silent, and the brake off.
// A caller that has not keeps the taint until the node is heard from, or Kubernetes' own taint has come.
func SilentTaints(node *corev1.Node, lease *coordinationv1.Lease, found bool, now time.Time) ([]corev1.Taint, bool) {
	found = found && !IsDown(node)
	if found && !HasSilentTaint(node) && !metav1.HasAnnotation(node.ObjectMeta, HoldAnnotation) {
		return append(slices.Clone(node.Spec.Taints), corev1.Taint{Key: SilentTaint, Effect: corev1.TaintEffectNoSchedule, TimeAdded: &metav1.Time{Time: now}}), true
	}
	relieved := IsDown(node) && slices.ContainsFunc(node.Spec.Taints, isDownTaint)
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return silenttaint.Is(taint) && !found && (relieved || heardAgain(node, taint, lease, now))
	})
	return taints, len(taints) != len(node.Spec.Taints)
}

// HasSilentTaint reports whether a node has the silent taint, under any key.
func HasSilentTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, silenttaint.Is)
}

// heardAgain reports whether a node's Lease no longer bears out its silent taint. A Lease that is on time
// shows a renewal just before the taint. One that is newer than the taint shows it whatever the caller's clock says.
func heardAgain(node *corev1.Node, taint corev1.Taint, lease *coordinationv1.Lease, now time.Time) bool {
	renewed := LastRenewal(lease, now)
	onTime := !now.After(times.RenewalDue(lease, renewed))
	return renewed.IsZero() || onTime || taint.TimeAdded != nil && renewed.After(timeAdded(node, taint))
}
