package judge

import (
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Snapshot is the part of a plan that depends on all nodes. It is never modified.
type Snapshot struct {
	// Nodes are the selected nodes that are down, may be silent, or have Lifeboat's taints or record, by name.
	Nodes []*corev1.Node
	// AllNodes are all nodes. Between two snapshots, a node that has not changed is the same pointer.
	AllNodes []*corev1.Node
	// Profiles are in the order of Options.Profiles.
	Profiles []ProfileStatus
	// BrakePending is set while a Lease is being read that may show a node to be
	// fenced, and so release a brake.
	BrakePending bool
	// NextChange is when time alone may next change a brake, or zero.
	NextChange time.Time

	listedAt, outageEnded time.Time
}

// ProfileStatus is what one profile makes of the nodes that it selects.
type ProfileStatus struct {
	Profile   *Profile
	Brake     verdict.Brake
	DownNodes int

	// up are the nodes that Brake counts as up, if their Leases are known.
	up []string
}

// Node returns one of the snapshot's Nodes, or nil.
func (s *Snapshot) Node(name string) *corev1.Node { return findNode(s.Nodes, name) }

func findNode(sorted []*corev1.Node, name string) *corev1.Node {
	i, found := slices.BinarySearchFunc(sorted, name, func(node *corev1.Node, name string) int { return strings.Compare(node.Name, name) })
	if !found {
		return nil
	}
	return sorted[i]
}

// Snapshot takes a new snapshot, from which the plans of nodes are then made. After
// an error there is none, and no Check passes.
func (p *Planner) Snapshot() (*Snapshot, error) {
	req := request{queueKey: ClusterKey, now: p.Clock.Now()}
	nodes, listedAt, err := p.caches.nodes.get(key{}, req, apicall.PriorityShared)
	if err == nil && p.silences.starting() {
		err = ErrPending
	}
	if err != nil {
		p.listFailed = p.listFailed || !errors.Is(err, ErrPending)
		p.snapshot.Store(nil)
		return nil, err
	}
	if p.listFailed {
		p.listFailed, p.outageEnded = false, req.now
	}
	p.sweep(req.now)

	s := &Snapshot{AllNodes: nodes, listedAt: listedAt, outageEnded: p.outageEnded}
	s.Profiles, s.NextChange = p.countBrakes(nodes, req.now, func(node string) (*coordinationv1.Lease, error) {
		lease, err := p.caches.leases.getOne(key{Name: node}, req, apicall.PriorityShared)
		s.BrakePending = s.BrakePending || errors.Is(err, ErrPending)
		return lease, err
	})
	unanswered := p.silences.unanswered()
	for _, node := range nodes {
		marked := verdict.HasOurTaints(node) || metav1.HasAnnotation(node.ObjectMeta, verdict.FenceRecordAnnotation)
		selects := func(profile *Profile) bool { return profile.Scope.Nodes.Match(node.Labels) }
		// A node may have left the profiles' scope since it was tainted as silent.
		leftover := verdict.HasSilentTaint(node) && !verdict.IsDown(node)
		if leftover || (verdict.IsDown(node) || unanswered.Has(node.Name) || marked) && (p.AllNodes || slices.ContainsFunc(p.Profiles, selects)) {
			s.Nodes = append(s.Nodes, node)
		}
	}
	p.snapshot.Store(s)
	return s, nil
}

// countBrakes asks only for the Leases of nodes that may be fenced.
func (p *Planner) countBrakes(nodes []*corev1.Node, now time.Time, leaseOf func(node string) (*coordinationv1.Lease, error)) (all []ProfileStatus, nextChange time.Time) {
	states := make([]verdict.Node, 0, len(nodes))
	for _, profile := range p.Profiles {
		status := ProfileStatus{Profile: profile}
		states = states[:0]
		for _, node := range nodes {
			if !profile.Scope.Nodes.Match(node.Labels) {
				continue
			}
			var lease *coordinationv1.Lease
			var err error
			if profile.mayBeFenced(node) {
				lease, err = leaseOf(node.Name)
			}
			state := profile.nodeState(node, lease, err, now)
			nextChange = times.MinAfter(now, nextChange, state.FreshUntil)
			if states = append(states, state); state.Down() {
				status.DownNodes++
			} else if p.unheard != nil && profile.Rules.CountsAsUp(state, now) {
				status.up = append(status.up, node.Name)
			}
		}
		status.Brake = profile.Rules.Brake(states, now)
		all, nextChange = append(all, status), times.MinAfter(now, nextChange, status.Brake.Changes)
	}
	return all, nextChange
}

func (p *Profile) mayBeFenced(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(p.Rules.FencedTaints, taint.Key) }) && verdict.IsDown(node)
}

func (p *Profile) nodeState(node *corev1.Node, lease *coordinationv1.Lease, leaseErr error, now time.Time) verdict.Node {
	state := p.Rules.Node(node, lease, now)
	if leaseErr != nil {
		state.FencedBy = "" // Without the node's Lease, a taint proves nothing.
	}
	return state
}
