package judge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// View is a node as one profile sees it.
type View struct {
	Profile *Profile
	State   verdict.Node
	Brake   verdict.Brake
	// Taints and SilentTaint are the changes that the profile wants made to the fence's taints and to the silent taint.
	Taints, SilentTaint TaintChange
	// RecordOutdated is set if the profile wants the node's fence record changed.
	RecordOutdated bool
}

// FindsSilent reports whether the profile treats the node as down for its silence.
func (v *View) FindsSilent() bool {
	return v.State.Silent && !v.State.SilentSince.IsZero() && !v.Brake.Engaged()
}

// TaintChange is a change to Lifeboat's taints on a node.
type TaintChange int

// The changes. TaintUnsafe means that the out-of-service taint is called for and not added,
// because with it Kubernetes would remove a pod that is protected or out of scope.
const (
	TaintsUnchanged TaintChange = iota
	TaintUnsafe
	AddTaint
	RemoveTaints
)

// addViews reads the node's state and brake for each profile. A node is silent once
// one profile finds it so, and stays so under its taint even if the brake engages.
func (p *Planner) addViews(n *Node, s *Snapshot) {
	silence := p.silences.silence(n.Object.Name, n.Lease)
	if p.TrustSilentTaint {
		silence = verdict.ShownSilence(n.Object, n.Lease, n.Time)
	}
	for _, status := range s.Profiles {
		profile := status.Profile
		if !profile.Scope.Nodes.Match(n.Object.Labels) {
			continue
		}
		v := View{Profile: profile, State: profile.nodeState(n.Object, n.Lease, n.LeaseErr, n.Time)}
		if silence != nil {
			v.State = profile.Rules.WithSilence(v.State, *silence, n.Time)
			n.NextChange = times.MinAfter(n.Time, n.NextChange, profile.Rules.SilentAt(v.State, *silence))
		}
		if v.Brake = p.unheard.brake(status, v.State, n.Time); v.Brake.Engaged() && !status.Brake.Engaged() {
			n.NextChange = times.MinAfter(n.Time, n.NextChange, n.Time.Add(recountInterval))
		}
		n.NextChange = times.MinAfter(n.Time, n.NextChange, v.State.FreshUntil)
		n.Views, n.Silent = append(n.Views, v), n.Silent || v.FindsSilent()
	}
	n.Silent = n.Silent || silence != nil && !verdict.IsDown(n.Object) && verdict.HasSilentTaint(n.Object)
	for i := range n.Views {
		n.Views[i].State.Silent = n.Silent
	}
}

func (n *Node) planTaints(pods []*corev1.Pod, l lookups) {
	if n.LeaseErr != nil || len(n.Views) == 0 {
		return
	}
	finder := slices.IndexFunc(n.Views, func(v View) bool { return v.FindsSilent() })
	if wanted, differ := verdict.SilentTaints(n.Object, n.Lease, finder >= 0, n.Time); differ {
		n.Views[max(0, finder)].SilentTaint = n.changeTo(wanted)
	}
	for i := 0; n.PodsErr == nil && i < len(n.Views); i++ {
		n.planFence(&n.Views[i], pods, l)
	}
}

// planLeftover has the first profile take the silent taint off a Ready node that none selects. It must follow the pods' judgements.
func (n *Node) planLeftover(profiles []*Profile) {
	if len(n.Views) > 0 || len(profiles) == 0 || n.LeaseErr != nil || verdict.IsDown(n.Object) {
		return
	}
	if _, differ := verdict.SilentTaints(n.Object, n.Lease, false, n.Time); differ {
		n.Views = []View{{Profile: profiles[0], State: profiles[0].Rules.Node(n.Object, n.Lease, n.Time), SilentTaint: RemoveTaints}}
	}
}

func (n *Node) changeTo(wanted []corev1.Taint) TaintChange {
	if len(wanted) < len(n.Object.Spec.Taints) {
		return RemoveTaints
	}
	return AddTaint
}

func (n *Node) planFence(v *View, pods []*corev1.Pod, l lookups) {
	profile := v.Profile
	_, v.RecordOutdated = profile.Rules.FenceRecord(n.Object, n.Lease, n.Time)
	switch wanted, differ := profile.Rules.Taints(n.Object, n.Lease, true, n.Time); {
	case !differ:
	case n.changeTo(wanted) == RemoveTaints:
		v.Taints = RemoveTaints
	default:
		// A failed lookup is reported with its pod.
		if all, err := profile.allRemovable(v.State, pods, l); all {
			v.Taints = AddTaint
		} else if err == nil {
			v.Taints = TaintUnsafe
		}
	}
}
