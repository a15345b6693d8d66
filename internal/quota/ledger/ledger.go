// Package ledger counts what each SchedulingQuota charges, discounts and reserves.
//
// The sums are kept current as pods, nodes and time change, so checking a pod
// costs the same however many pods its namespace has.
package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Ledger keeps the sums of SchedulingQuotas. It has no client, reads no clock, and
// is not safe for concurrent use.
type Ledger struct {
	namespaces map[string]*namespace
	nodes      sets.Set[string]
	down       NodeSet
	// silent are the nodes that are overdue by their Lease, or tainted by the descheduler.
	silent, overdue, tainted NodeSet
	// terminating has, by node, the only pods whose charge depends on nodes or time.
	terminating map[string]map[types.UID]*entry

	// reserving is set once the ledger has every node. Before that, a node that
	// has not been listed yet looks deleted.
	reserving bool
	// leading is set once the quotas' status comes from this ledger.
	leading bool

	now time.Time
	// nextDeadline is when Advance may next change a sum, or zero.
	nextDeadline time.Time
	// changed has the namespaces whose quotas or sums may have changed.
	changed sets.Set[string]
}

type namespace struct {
	pods   map[types.UID]*entry
	quotas []*quotaSums // sorted by name
	gangs  map[string]*gang
	// unsent has the unsent and the withdrawn pods, whose room can still be taken from them.
	unsent sets.Set[*entry]
	// unschedulable has the pods that fit their quotas together, but fit no node.
	unschedulable map[types.UID]*Request
}

// podState is why a pod is in the ledger.
type podState int

const (
	// bound pods have been seen with a node.
	bound podState = iota
	// nominated pods have preempted others, and wait for them to go.
	nominated
	// unsent pods have been given a node, and their binding is yet to be sent.
	unsent
	// sent pods' bindings may have left.
	sent
	// withdrawn pods' bindings failed their last check. They keep their room until their next cycle.
	withdrawn
	// held pods are in the ledger only because an earlier binding may still take effect.
	held
)

// entry is a pod that is bound or assumed, and not finished.
type entry struct {
	Request
	node  string
	state podState
	// assumed is the request that Forget takes. It is nil if the pod is bound or held.
	assumed *Request
	// nodeWasSilent is set if the node was already silent when the pod was assumed.
	nodeWasSilent bool
	// holds counts the pod's bindings whose outcome is unknown.
	holds int
	// reason is why a quota may discount the pod. It is empty unless the pod is terminating.
	reason v1alpha1.DiscountReason
}

// New returns an empty ledger.
func New(now time.Time) *Ledger {
	return &Ledger{
		namespaces:  map[string]*namespace{},
		nodes:       sets.New[string](),
		terminating: map[string]map[types.UID]*entry{},
		now:         now,
		changed:     sets.New[string](),
	}
}

// Changed returns the namespaces whose quotas or sums may have changed since ClearChanged. The caller must not modify it.
func (l *Ledger) Changed() sets.Set[string] { return l.changed }

// ClearChanged empties the set that Changed returns.
func (l *Ledger) ClearChanged() { clear(l.changed) }

// SetPod records what the API server says of a pod.
func (l *Ledger) SetPod(pod *corev1.Pod) {
	if verdict.IsFinished(pod) {
		l.RemovePod(pod)
		return
	}
	l.setGangMember(pod, pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil)
	if pod.Spec.NodeName == "" {
		return
	}
	old, updated := l.find(pod), &entry{Request: Request{Pod: pod}, node: pod.Spec.NodeName}
	if old != nil && old.state == bound && l.HasQuota(pod.Namespace) && sameCharge(&old.Request, &updated.Request) {
		old.Pod = pod // Most updates are like this, and the waiting pods need no review for them.
		return
	}
	updated.reason = l.reasonFor(updated)
	l.replace(old, updated)
}

// sameCharge reports whether every quota treats two versions of a bound pod alike.
func sameCharge(a, b *Request) bool {
	return a.Pod.DeletionTimestamp.Equal(b.Pod.DeletionTimestamp) && a.Owner() == b.Owner() &&
		verdict.BelongsToNode(a.Pod) == verdict.BelongsToNode(b.Pod) &&
		ptr.Equal(a.Pod.Spec.ActiveDeadlineSeconds, b.Pod.Spec.ActiveDeadlineSeconds) && // No other scope can change.
		quotav1.Equals(a.resources(), b.resources())
}

// Assume charges a pod that is about to be bound, in place of any earlier
// assumption. It does nothing if the pod is bound already.
func (l *Ledger) Assume(request *Request, node string) {
	l.assume(&entry{Request: *request, node: node, state: unsent, assumed: request, nodeWasSilent: l.silent[node]})
}

// Nominate is like Assume, for a pod that has preempted others and waits for them to go.
func (l *Ledger) Nominate(request *Request, node string) {
	l.assume(&entry{Request: *request, node: node, state: nominated, assumed: request})
}

func (l *Ledger) assume(e *entry) {
	old := l.find(e.Pod)
	if old != nil {
		if old.state == bound {
			return
		}
		e.holds = old.holds
	}
	l.replace(old, e)
}

// IsAssumed reports whether a pod is still assumed, and for that very request.
func (l *Ledger) IsAssumed(request *Request) bool {
	e := l.find(request.Pod)
	return e != nil && e.assumed == request
}

// Forget undoes Assume, unless the pod has since been bound or assumed again.
func (l *Ledger) Forget(request *Request) {
	if l.IsAssumed(request) {
		l.unassume(l.find(request.Pod))
	}
}

// EndNomination ends a pod's charge if the pod is only nominated.
func (l *Ledger) EndNomination(pod *corev1.Pod) {
	if e := l.find(pod); e != nil && e.state == nominated {
		l.unassume(e)
	}
}

// unassume ends an assumed pod's charge, unless the pod is held.
func (l *Ledger) unassume(e *entry) {
	if e.holds == 0 {
		l.replace(e, nil)
	} else {
		l.replace(e, &entry{Request: e.Request, node: e.node, state: held, holds: e.holds})
	}
}

// RemovePod records that a pod is gone or finished.
func (l *Ledger) RemovePod(pod *corev1.Pod) {
	l.setGangMember(pod, false)
	if e := l.find(pod); e != nil {
		l.replace(e, nil)
	}
}

// replace is the one way in which a pod's charge changes. Either entry may be nil.
func (l *Ledger) replace(old, updated *entry) {
	pod := cmp.Or(updated, old).Pod
	ns := l.namespace(pod.Namespace)
	for _, s := range ns.quotas {
		if old != nil {
			l.reserveIfLost(s, old, updated)
			s.update(old, minus)
		}
		if updated != nil {
			s.update(updated, plus)
		}
		l.changed.Insert(pod.Namespace)
	}
	if old != nil {
		delete(ns.pods, pod.UID)
		ns.unsent.Delete(old)
		delete(l.terminating[old.node], pod.UID)
		if len(l.terminating[old.node]) == 0 {
			delete(l.terminating, old.node)
		}
	}
	if updated != nil {
		ns.pods[pod.UID] = updated
		if updated.state == unsent || updated.state == withdrawn {
			ns.unsent.Insert(updated)
		}
		l.indexTerminating(updated)
	}
	l.deleteIfEmpty(pod.Namespace)
	l.setGangMemberPlaced(pod, updated != nil)
}

// Namespaces returns the namespaces that have a quota, sorted.
func (l *Ledger) Namespaces() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.namespaces)), func(name string) bool { return !l.HasQuota(name) })
}

// HasQuota reports whether a namespace has any quota.
func (l *Ledger) HasQuota(namespace string) bool {
	ns := l.namespaces[namespace]
	return ns != nil && len(ns.quotas) > 0
}

// HasPod reports whether a pod is bound or assumed.
func (l *Ledger) HasPod(pod *corev1.Pod) bool { return l.find(pod) != nil }

func (l *Ledger) find(pod *corev1.Pod) *entry {
	if ns := l.namespaces[pod.Namespace]; ns != nil {
		return ns.pods[pod.UID]
	}
	return nil
}

func (l *Ledger) namespace(name string) *namespace {
	if l.namespaces[name] == nil {
		l.namespaces[name] = &namespace{
			pods: map[types.UID]*entry{}, gangs: map[string]*gang{}, unsent: sets.New[*entry](), unschedulable: map[types.UID]*Request{},
		}
	}
	return l.namespaces[name]
}

func (l *Ledger) deleteIfEmpty(name string) {
	if ns := l.namespaces[name]; len(ns.pods) == 0 && len(ns.quotas) == 0 && len(ns.gangs) == 0 {
		delete(l.namespaces, name)
	}
}
