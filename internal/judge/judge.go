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
	// Deleted is set if the Node is gone, and Object only stands in for it.
	Deleted bool
	// Evidence is nil unless the node may be silent.
	Evidence *nodehealth.Evidence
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
	// downRecord is nil for a node that has not failed lately.
	downRecord *nodehealth.DownRecord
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
	n := &Node{Object: object, Time: now, Deleted: s.deleted[object.Name] == object, snapshot: s, downRecord: s.downRecord(object, now)}
	n.Lease, n.LeaseErr = reader.Lease(object.Name)
	if s.health != nil && n.LeaseErr == nil && (n.Lease != nil || n.Deleted) {
		n.Evidence = s.health.Evidence(object, n.Lease, now)
	}
	n.Views = make([]View, 0, len(s.Profiles))
	for _, status := range s.Profiles {
		if !status.Profile.Selects(object) && (!n.Deleted || !s.forDisplay) { // Only the descheduler knows a deleted node's labels.
			continue
		}
		v := n.newView(status.Profile, func(suspect nodehealth.Suspect) verdict.Brake {
			if s.brakeCounter == nil {
				return status.Brake
			}
			return s.brakeCounter.BrakeFor(suspect, status.Census, now)
		})
		if v.SilentButBraked() || v.Brake.Engaged() && !status.Brake.Engaged() {
			n.recount()
		}
		n.Views = append(n.Views, v)
	}
	n.judgeSilence()
	return n
}

// At returns the state that the node would have at another time, if it then looked like that and
// the brakes stayed as they are. Its Views are in the same order. The evidence may be nil.
func (n *Node) At(object *corev1.Node, lease *coordinationv1.Lease, evidence *nodehealth.Evidence, now time.Time) *Node {
	then := &Node{Object: object, Lease: lease, Evidence: evidence, Deleted: n.Deleted, Time: now, Views: make([]View, len(n.Views)), snapshot: n.snapshot}
	if object == n.Object {
		then.downRecord = n.downRecord
	}
	for i, v := range n.Views {
		then.Views[i] = then.newView(v.Profile, func(nodehealth.Suspect) verdict.Brake { return v.Brake })
	}
	then.judgeSilence()
	return then
}

// judgeSilence makes a Ready node silent for all profiles once one finds it so. Under its
// taint it stays silent even if the brake engages.
func (n *Node) judgeSilence() {
	tainted := n.Evidence != nil && verdict.HasSilentTaint(n.Object)
	n.Silent = !verdict.IsDown(n.Object) && (tainted || n.Deleted && n.snapshot.forDisplay || slices.ContainsFunc(n.Views, View.findsSilent))
	for i := range n.Views {
		n.Views[i].State.Silent = n.Silent
	}
}

// SilentWithoutTaint returns the view of a profile that finds the node silent, if the node gets no taint
// for that: it is down, and so has Kubernetes' own, or it has been deleted. Otherwise it returns nil.
func (n *Node) SilentWithoutTaint() *View {
	if i := slices.IndexFunc(n.Views, View.findsSilent); i >= 0 && (n.Deleted || !n.Silent) {
		return &n.Views[i]
	}
	return nil
}

// Braked returns the view of a profile whose brake is all that keeps the node from being silent, or nil.
func (n *Node) Braked() *View {
	if i := slices.IndexFunc(n.Views, View.SilentButBraked); i >= 0 && !n.Silent {
		return &n.Views[i]
	}
	return nil
}

// NeverReady reports whether the node has yet to join the cluster.
func (n *Node) NeverReady() bool {
	return nodehealth.NeverReady(n.Object, verdict.Rules{}.Node(n.Object, nil, n.Time), n.downRecord)
}

// Backdated returns the node with the time from which Kubernetes counts its pods' tolerations. It must not be written.
func (n *Node) Backdated() *corev1.Node { return n.downRecord.Backdate(n.Object) }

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
func (n *Node) AwaitsSilentTaint() bool {
	return n.Silent && !n.Deleted && !verdict.HasSilentTaint(n.Object)
}

// Err returns the failure that leaves the whole node, if there is one.
func (n *Node) Err() error { return cmp.Or(n.LeaseErr, n.PodsErr) }
