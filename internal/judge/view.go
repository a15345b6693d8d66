package judge

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// View is a node as one profile sees it.
type View struct {
	Profile *Profile
	State   verdict.Node
	Brake   verdict.Brake

	// silenceDue is set if the profile's timer for the node's silence has run out, and nothing else shows that
	// its kubelet is gone: it is Ready, or has a fresh Lease. It is then silent unless the brake is engaged.
	silenceDue bool
	// withoutSilence is the state of a node that is down and silent, by its conditions and its Lease alone. It is nil for any other node.
	withoutSilence *verdict.Node
}

// findsSilent reports whether the profile treats the node as down for its silence.
func (v View) findsSilent() bool { return v.silenceDue && !v.Brake.Engaged() }

// SilentButBraked reports whether only the brake keeps the profile from treating the node as silent.
func (v View) SilentButBraked() bool { return v.silenceDue && v.Brake.Engaged() }

// newView returns the node's state by a profile's rules, and notes when that changes. It asks brakeFor about that state.
func (n *Node) newView(profile *Profile, brakeFor func(nodehealth.Suspect) verdict.Brake) View {
	state := profile.nodeState(n.Backdated(), n.Lease, n.LeaseErr, n.Time)
	n.NextChange = times.MinAfter(n.Time, n.NextChange, state.FreshUntil)
	var silentAt, silentSince time.Time
	if n.Evidence != nil {
		silentAt, silentSince = n.Evidence.SilentAt(&profile.Rules, profile.Health, state)
		n.NextChange = times.MinAfter(n.Time, n.NextChange, silentAt)
	}
	if state.Down() {
		// SilentSince is where the rules take an earlier start of the timers from.
		state.Since = times.MinNonZero(state.Since, n.downRecord.TimersFrom(0))
		state.SilentSince = n.downRecord.TimersFrom(profile.Health.ResetAfter)
	}
	suspect := nodehealth.Suspect{Rules: &profile.Rules, Settings: profile.Health, State: state, Evidence: n.Evidence, RecordedDown: nodehealth.RecordedDown(n.Object, n.Lease)}
	if silentAt.IsZero() || silentAt.After(n.Time) {
		return View{Profile: profile, State: state, Brake: brakeFor(suspect)}
	}

	silent := suspect
	silent.Due, silent.OnlySilent = true, !state.Down() || state.LeaseFresh()
	silent.State.SilentSince, silent.State.FreshUntil = times.MinNonZero(state.SilentSince, silentSince), time.Time{}
	v := View{Profile: profile, State: silent.State, Brake: brakeFor(silent), silenceDue: silent.OnlySilent}
	switch {
	case !state.Down():
	case v.SilentButBraked():
		// Evidence that cannot be acted on must not hold up what is due without it.
		n.recount()
		suspect.Evidence = nil
		return View{Profile: profile, State: state, Brake: brakeFor(suspect)}
	default:
		v.withoutSilence = &state
	}
	return v
}

// recount has the node judged again soon, as nothing tells of the other nodes' renewals.
// In a mass failure that is less often, so that all nodes together take a bounded share of the time.
func (n *Node) recount() {
	const perNode = 2 * time.Millisecond
	delay := max(nodehealth.RecountInterval, time.Duration(len(n.snapshot.Nodes))*perNode)
	n.NextChange = times.MinAfter(n.Time, n.NextChange, n.Time.Add(delay))
}

func (p *Profile) nodeState(node *corev1.Node, lease *coordinationv1.Lease, leaseErr error, now time.Time) verdict.Node {
	state := p.Rules.Node(node, lease, now)
	if leaseErr != nil {
		state.FencedBy = "" // Without the node's Lease, a taint proves nothing.
	}
	return state
}
