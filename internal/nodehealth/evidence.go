package nodehealth

import (
	"cmp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// slowRenewal is how long a renewal's request may take before that renewal counts as missed.
const slowRenewal = 750 * time.Millisecond

// Evidence is what has been seen of a node that may be silent: its machine does not answer, or it has none to ask.
type Evidence struct {
	Machine Machine
	// Lease is as it was last seen, or nil if it is gone. RenewedAt is when it was first seen so.
	Lease     *coordinationv1.Lease
	RenewedAt time.Time
	// UnchangedSince is zero unless a live read has shown the Lease to be overdue. It is
	// later than RenewedAt if the watch of the Leases could not be trusted meanwhile.
	UnchangedSince time.Time
	// Deleted is set if the Node is gone.
	Deleted bool
}

// SilentAt returns from when a profile treats the node as silent, and since when the profile's
// timers then count. Both are zero if this evidence is not enough.
func (e *Evidence) SilentAt(rules *verdict.Rules, settings Settings, node verdict.Node) (at, since time.Time) {
	since = e.silentSince(rules, settings, node)
	if since.IsZero() {
		return since, since
	}
	return times.Max(since, e.Machine.SettledAt), since
}

func (e *Evidence) silentSince(rules *verdict.Rules, settings Settings, node verdict.Node) time.Time {
	machine, dial := e.Machine, settings.UnansweredAfter
	if e.Deleted {
		dial = cmp.Or(dial, rules.SilentAfter) // Its Lease goes with it.
	}
	switch {
	case rules.SilentAfter == 0:
		return time.Time{}
	case dial > 0 && machine.State != NoAddress && (machine.State == Unreachable || machine.Unanswered.Length() < dial):
		return time.Time{}
	case dial > 0 && machine.State == StoppedAnswering:
		heard := e.RenewedAt
		if node.Ready != corev1.ConditionUnknown {
			heard = times.Max(heard, node.Since) // A returning kubelet may report its status before it renews.
		}
		return times.Max(machine.Unanswered.From.Add(dial), times.RenewalDue(e.Lease, heard).Add(slowRenewal))
	case e.UnchangedSince.IsZero():
		return time.Time{}
	}
	return rules.SilentAt(node, verdict.Silence{Lease: e.Lease, UnchangedSince: e.UnchangedSince, AnsweredAt: machine.Unanswered.From})
}

// Expected returns the evidence that there will be of a node whose machine loses power just after a
// renewal of that Lease. Reachable says whether the probe gets through to it.
func Expected(node *corev1.Node, lease *coordinationv1.Lease, reachable bool) *Evidence {
	at := lease.Spec.RenewTime.Time
	e := &Evidence{Lease: lease, RenewedAt: at, UnchangedSince: at}
	switch {
	case !HasAddress(node):
	case reachable:
		e.Machine = stoppedAt(at.Add(probePeriod))
	default:
		e.Machine.State = Unreachable
	}
	return e
}

// stoppedAt returns a machine that stops answering then, for good.
func stoppedAt(from time.Time) Machine {
	const forGood = 100 * 365 * 24 * time.Hour
	return Machine{State: StoppedAnswering, Unanswered: Period{from, from.Add(forGood)}, SettledAt: from}
}
