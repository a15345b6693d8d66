// Package judge is the one place where facts become verdicts. It asks a cluster.Reader for
// what the rules of pkg/verdict need, and writes nothing.
//
// The plan, the live check before a write and the forecast are this same code on different
// readers, so they cannot disagree about the same objects.
package judge

import (
	"cmp"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Node is what all profiles together make of one node at one time.
type Node struct {
	Object *corev1.Node
	Lease  *coordinationv1.Lease
	Time   time.Time
	// LeaseErr and PodsErr are failures to read those, or cluster.ErrPending. Nothing is due then.
	LeaseErr, PodsErr error
	// Silent is set if the node is Ready and silent.
	Silent bool
	// Views has an element for each profile that selects the node.
	Views []View
	// Patch is what Lifeboat's taints and annotation on the node should be.
	Patch Patch
	// Pods are all pods of a down or silent node.
	Pods []Pod
	// Pending is set if some of this waits for a read.
	Pending bool
	// NextChange is when time alone may next change any of this, or zero.
	NextChange time.Time

	snapshot *Snapshot
	// Silence is what has been seen of the node if it has stopped renewing its Lease and does not answer.
	Silence *verdict.Silence
}

// View is a node as one profile sees it.
type View struct {
	Profile *Profile
	State   verdict.Node
	Brake   verdict.Brake
}

// Judge returns the state of a node, the patch that it needs, and the verdicts on all its pods.
func (s *Snapshot) Judge(reader cluster.Reader, object *corev1.Node, now time.Time, depth Depth) *Node {
	n := s.JudgeNode(reader, object, now)
	var pods []*corev1.Pod
	if n.Silent || verdict.IsDown(object) {
		pods, n.PodsErr = reader.Pods(object.Name)
	}
	n.Pending = errors.Is(n.LeaseErr, cluster.ErrPending) || errors.Is(n.PodsErr, cluster.ErrPending)
	n.Patch = n.JudgePatch(reader, allChanges)
	n.Pods = make([]Pod, len(pods))
	for i, object := range pods {
		pod := &n.Pods[i]
		pod.Pod = object
		for v := range n.Views {
			j, inScope := n.JudgePod(reader, &n.Views[v], object, depth)
			if !inScope {
				continue
			}
			pod.add(j)
			n.Pending = n.Pending || errors.Is(j.Err, cluster.ErrPending)
			n.NextChange = times.MinAfter(now, n.NextChange, j.Verdict.At)
		}
	}
	return n
}

// JudgeNode is the first step of Judge. It returns the node's state, without its patch or pods.
func (s *Snapshot) JudgeNode(reader cluster.Reader, object *corev1.Node, now time.Time) *Node {
	n := &Node{Object: object, Time: now, snapshot: s}
	n.Lease, n.LeaseErr = reader.Lease(object.Name)
	if s.health != nil {
		n.Silence = s.health.Silence(object, n.Lease, now)
	}
	n.Views = make([]View, 0, len(s.Profiles))
	for _, status := range s.Profiles {
		if !status.Profile.Selects(object) {
			continue
		}
		v := View{Profile: status.Profile, State: n.stateFor(status.Profile), Brake: status.Brake}
		if s.brakeCounter != nil {
			v.Brake = s.brakeCounter.BrakeFor(v.State, &v.Profile.Rules, status.Brake, status.up, now)
		}
		if v.Brake.Engaged() && !status.Brake.Engaged() {
			n.NextChange = times.MinAfter(now, n.NextChange, now.Add(nodehealth.RecountInterval))
		}
		n.Views = append(n.Views, v)
	}
	n.judgeSilence()
	return n
}

// At returns the state that the node would have at another time, if it then looked like that and
// the brakes stayed as they are. Its Views are in the same order. The silence may be nil.
func (n *Node) At(object *corev1.Node, lease *coordinationv1.Lease, silence *verdict.Silence, now time.Time) *Node {
	then := &Node{Object: object, Lease: lease, Silence: silence, Time: now, Views: slices.Clone(n.Views), snapshot: n.snapshot}
	for i := range then.Views {
		then.Views[i].State = then.stateFor(then.Views[i].Profile)
	}
	then.judgeSilence()
	return then
}

// stateFor returns the node's state by a profile's rules, and notes when that changes.
func (n *Node) stateFor(profile *Profile) verdict.Node {
	state := profile.nodeState(n.Object, n.Lease, n.LeaseErr, n.Time)
	if n.Silence != nil {
		state = profile.Rules.WithSilence(state, *n.Silence, n.Time)
		n.NextChange = times.MinAfter(n.Time, n.NextChange, profile.Rules.SilentAt(state, *n.Silence))
	}
	n.NextChange = times.MinAfter(n.Time, n.NextChange, state.FreshUntil)
	return state
}

func (p *Profile) nodeState(node *corev1.Node, lease *coordinationv1.Lease, leaseErr error, now time.Time) verdict.Node {
	state := p.Rules.Node(node, lease, now)
	if leaseErr != nil {
		state.FencedBy = "" // Without the node's Lease, a taint proves nothing.
	}
	return state
}

// judgeSilence makes a node silent for all profiles once one finds it so. Under its
// taint it stays silent even if the brake engages.
func (n *Node) judgeSilence() {
	tainted := n.Silence != nil && !verdict.IsDown(n.Object) && verdict.HasSilentTaint(n.Object)
	n.Silent = tainted || slices.ContainsFunc(n.Views, View.findsSilent)
	for i := range n.Views {
		n.Views[i].State.Silent = n.Silent
	}
}

// findsSilent reports whether the profile treats the node as down for its silence.
func (v View) findsSilent() bool {
	return v.State.Silent && !v.State.SilentSince.IsZero() && !v.Brake.Engaged()
}

// ViewOf returns a profile's view, or nil if the profile does not select the node.
func (n *Node) ViewOf(profile *Profile) *View {
	for i := range n.Views {
		if n.Views[i].Profile == profile {
			return &n.Views[i]
		}
	}
	return nil
}

// FailedAt returns when the first profile took the node for down or silent. For any other node, it is when that turned Ready.
func (n *Node) FailedAt() (at time.Time) {
	for i := range n.Views {
		at = times.MinNonZero(at, n.Views[i].State.FailedAt())
	}
	return at
}

// AwaitsSilentTaint reports whether the node's pods must wait for its silent taint,
// whatever their verdicts. Without it, a replacement could be put on the same node.
func (n *Node) AwaitsSilentTaint() bool { return n.Silent && !verdict.HasSilentTaint(n.Object) }

// Err returns the failure that leaves the whole node, if there is one.
func (n *Node) Err() error { return cmp.Or(n.LeaseErr, n.PodsErr) }
