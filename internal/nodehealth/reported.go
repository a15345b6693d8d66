package nodehealth

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/silenttaint"
	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Reports are what a running descheduler has said in its Events, of nodes that do not have its taint.
type Reports interface {
	// FoundSilent returns when the descheduler last found a node silent, or zero. It is asked only about nodes whose Lease is late.
	FoundSilent(node *corev1.Node) time.Time
	// Deleted returns the names and UIDs of the Nodes that it has lately found silent, and that may have been deleted.
	Deleted() []corev1.ObjectReference
}

// Reported takes the place of a Watcher for someone who does not probe, and wants to
// show what a running descheduler does. A node is silent if the descheduler has said so.
type Reported struct {
	// Nodes and Leases are as they are Now.
	Nodes  []*corev1.Node
	Leases []*coordinationv1.Lease
	Now    time.Time
	// UnansweredAfter is the shortest of any profile's, or zero.
	UnansweredAfter time.Duration
	// Reports may be nil.
	Reports Reports

	nodes  map[string]*corev1.Node
	leases map[string]*coordinationv1.Lease
}

// Source returns the Source that goes by those objects.
func (r Reported) Source() Source {
	r.nodes, r.leases = make(map[string]*corev1.Node, len(r.Nodes)), make(map[string]*coordinationv1.Lease, len(r.Leases))
	for _, node := range r.Nodes {
		r.nodes[node.Name] = node
	}
	for _, lease := range r.Leases {
		r.leases[lease.Name] = lease
	}
	return &r
}

// Evidence implements Source.
func (r *Reported) Evidence(node *corev1.Node, lease *coordinationv1.Lease, now time.Time) *Evidence {
	if r.nodes[node.Name] == nil {
		return &Evidence{Deleted: true, Machine: stoppedAt(now.Add(-deletedFor))}
	}
	if lease == nil {
		lease = r.leases[node.Name]
	}
	foundAt := r.foundSilent(node, lease, now)
	if foundAt.IsZero() {
		return nil
	}
	renewed := verdict.LastRenewal(lease, now)
	e := &Evidence{Lease: lease, RenewedAt: renewed, UnchangedSince: renewed}
	if HasAddress(node) && r.UnansweredAfter > 0 {
		e.Machine = stoppedAt(foundAt.Add(-r.UnansweredAfter))
	}
	return e
}

// foundSilent returns when the descheduler found a node silent, or would have but for the brake.
// It is zero if the node has renewed its Lease since, or Kubernetes has found the same.
func (r *Reported) foundSilent(node *corev1.Node, lease *coordinationv1.Lease, now time.Time) (at time.Time) {
	renewed := verdict.LastRenewal(lease, now)
	if ready, _ := verdict.Readiness(node); ready == corev1.ConditionUnknown || renewed.IsZero() || !now.After(times.RenewalDue(lease, renewed)) {
		return time.Time{}
	}
	switch i := slices.IndexFunc(node.Spec.Taints, silenttaint.Is); {
	case i >= 0 && node.Spec.Taints[i].TimeAdded == nil:
		return now
	case i >= 0:
		at = node.Spec.Taints[i].TimeAdded.Time
	case RecordedDown(node, lease) > 0:
		return now
	case r.Reports != nil:
		at = r.Reports.FoundSilent(node)
	}
	if renewed.After(at) {
		return time.Time{}
	}
	return times.Min(at, now)
}

// Deleted implements Source. The stand-ins have no labels, as nothing shows what they were.
func (r *Reported) Deleted() (deleted []*corev1.Node) {
	if r.Reports == nil {
		return nil
	}
	for _, node := range r.Reports.Deleted() {
		deleted = append(deleted, standIn(metav1.ObjectMeta{Name: node.Name, UID: node.UID}))
	}
	return deleted
}

// Histories implements Source. A Ready node's machine is taken to answer unless the descheduler has said otherwise.
func (r *Reported) Histories(nodes []string) []History {
	histories := make([]History, len(nodes))
	for i, name := range nodes {
		node, lease := r.nodes[name], r.leases[name]
		histories[i].RenewedAt = verdict.LastRenewal(lease, r.Now)
		if HasAddress(node) && !verdict.IsDown(node) && !verdict.HasSilentTaint(node) && RecordedDown(node, lease) == 0 {
			histories[i].Machine.State = Answers
		}
	}
	return histories
}

// Unwatched implements Source. A node's BrakeRecord so counts for as long as the descheduler leaves it there.
func (r *Reported) Unwatched() Period { return Period{r.Now, r.Now} }
