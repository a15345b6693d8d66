package quota

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Ledger keeps the sums of SchedulingQuotas. It has no client, reads no clock, and
// is not safe for concurrent use.
type Ledger struct {
	namespaces map[string]*namespace
	nodes      sets.Set[string]
	down       NodeSet
	silent     NodeSet
	// terminating has, by node, the only pods whose charge depends on nodes or time.
	terminating map[string]sets.Set[*entry]

	now time.Time
	// nextDeadline is when advance may next change a sum, or zero.
	nextDeadline time.Time
	// changed has the namespaces whose quotas or sums may have changed. A Cache clears it.
	changed sets.Set[string]
}

type namespace struct {
	pods   map[types.UID]*entry
	quotas []*quotaSums // sorted by name
}

// entry is a pod that is bound or assumed, and not finished.
type entry struct {
	Request
	node string
	// assumed is the request that the pod is charged for, until the pod has been seen bound.
	assumed *Request
	// reason is why a quota may discount the pod. It is empty unless the pod is terminating.
	reason v1alpha1.DiscountReason
}

// NewLedger returns an empty ledger.
func NewLedger(now time.Time) *Ledger {
	return &Ledger{
		namespaces:  map[string]*namespace{},
		nodes:       sets.New[string](),
		terminating: map[string]sets.Set[*entry]{},
		now:         now,
		changed:     sets.New[string](),
	}
}

// SetPod records what the API server says of a pod.
func (l *Ledger) SetPod(pod *corev1.Pod) {
	switch {
	case verdict.IsFinished(pod):
		l.removePod(pod)
	case pod.Spec.NodeName != "":
		l.removePod(pod)
		l.add(&entry{Request: Request{Pod: pod}, node: pod.Spec.NodeName})
	}
}

// Assume charges a pod that is about to be bound, in place of any earlier
// assumption. It does nothing if the pod is bound already.
func (l *Ledger) Assume(request *Request, node string) {
	if e := l.find(request.Pod); e == nil || e.assumed != nil {
		l.removePod(request.Pod)
		l.add(&entry{Request: *request, node: node, assumed: request})
	}
}

// isAssumed reports whether a pod is still assumed, and for that very request.
func (l *Ledger) isAssumed(request *Request) bool {
	e := l.find(request.Pod)
	return e != nil && e.assumed == request
}

// Forget undoes Assume, unless the pod has since been bound or assumed again.
func (l *Ledger) Forget(request *Request) {
	if l.isAssumed(request) {
		l.removePod(request.Pod)
	}
}

func (l *Ledger) hasQuota(namespace string) bool {
	ns := l.namespaces[namespace]
	return ns != nil && len(ns.quotas) > 0
}

// removePod ends a pod's charge, if it has one.
func (l *Ledger) removePod(pod *corev1.Pod) {
	e := l.find(pod)
	if e == nil {
		return
	}
	l.update(e, minus)
	delete(l.namespaces[pod.Namespace].pods, pod.UID)
	if l.terminating[e.node].Delete(e).Len() == 0 {
		delete(l.terminating, e.node)
	}
	l.deleteIfEmpty(pod.Namespace)
}

func (l *Ledger) add(e *entry) {
	l.namespace(e.Pod.Namespace).pods[e.Pod.UID] = e
	if e.Pod.DeletionTimestamp != nil {
		if l.terminating[e.node] == nil {
			l.terminating[e.node] = sets.New[*entry]()
		}
		l.terminating[e.node].Insert(e)
		e.reason = l.reasonFor(e)
		l.noteDeadline(e)
	}
	l.update(e, plus)
}

func (l *Ledger) update(e *entry, sign sign) {
	for _, s := range l.namespaces[e.Pod.Namespace].quotas {
		s.update(e, sign)
		l.changed.Insert(e.Pod.Namespace)
	}
}

func (l *Ledger) find(pod *corev1.Pod) *entry {
	if ns := l.namespaces[pod.Namespace]; ns != nil {
		return ns.pods[pod.UID]
	}
	return nil
}

func (l *Ledger) namespace(name string) *namespace {
	if l.namespaces[name] == nil {
		l.namespaces[name] = &namespace{pods: map[types.UID]*entry{}}
	}
	return l.namespaces[name]
}

func (l *Ledger) deleteIfEmpty(name string) {
	if ns := l.namespaces[name]; len(ns.pods) == 0 && len(ns.quotas) == 0 {
		delete(l.namespaces, name)
	}
}
