// Package waiting follows the pods that a SchedulingQuota has checked but not
// charged, and decides which of them to wake. Like the ledger, it has no client,
// reads no clock, and is not safe for concurrent use.
package waiting

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
)

// State is where a pod stands with its quotas.
type State int

const (
	// untracked is the state of every pod that Pods does not have.
	untracked State = iota
	// Queued pods fit their quotas, and are in the scheduling queue.
	Queued
	// Refused pods do not fit a quota. They are kept out of the scheduling queue.
	Refused
	// Unschedulable pods fit their quotas but no node. They are not charged, as they
	// may never run. But autoscalers buy nodes for them, so there are only as many as
	// the quotas could admit together.
	Unschedulable
	// Surplus pods fit no node, and there is no room for them among the Unschedulable
	// ones. They wait for quota, but the scheduler still tries them when the nodes change.
	Surplus
	// Woken pods were Refused or Surplus, and have been sent back to the scheduling
	// queue. Room is set aside for them until their cycle begins.
	Woken
	// BlockedElsewhere pods were Woken and did not come back, as another plugin keeps
	// them out of the queue. Their condition may still say that they wait for quota.
	BlockedElsewhere

	stateCount
)

// IsWaiting reports whether a pod in this state counts as waiting for quota.
func (s State) IsWaiting() bool { return s == Refused || s == Surplus || s == Woken }

// Pod is all that is known of one pod.
type Pod struct {
	*ledger.Request
	State State
	// StateSince is when the pod entered its state.
	StateSince time.Time
	// Refusals are why the pod waits. They are empty unless State.IsWaiting.
	Refusals []ledger.Refusal
	// waitingSince is when a quota first refused the pod.
	waitingSince time.Time
}

// Pods are the pods that have been checked against one ledger.
type Pods struct {
	ledger *ledger.Ledger
	// observeWait is told how long a pod has waited, once it fits.
	observeWait func(time.Duration)

	// byNamespace and byState index the same pods. Only setState changes them.
	byNamespace map[string]map[types.UID]*Pod
	byState     [stateCount]sets.Set[*Pod]
	// changes has the namespaces in which something has happened since the last Review.
	changes map[string]change
}

type change struct {
	// needsReview is set only if a pod may now fit, since a review checks every waiting pod.
	needsReview bool
	// foundNoNode counts the scheduling cycles that have found no node.
	foundNoNode int
}

// New returns an empty set of pods.
func New(l *ledger.Ledger, observeWait func(time.Duration)) *Pods {
	p := &Pods{ledger: l, observeWait: observeWait, byNamespace: map[string]map[types.UID]*Pod{}, changes: map[string]change{}}
	for state := range p.byState {
		p.byState[state] = sets.New[*Pod]()
	}
	return p
}

// setState is the one way in which a pod changes its state.
func (p *Pods) setState(w *Pod, state State, now time.Time) {
	old, namespace := w.State, w.Pod.Namespace
	w.State, w.StateSince = state, now
	if !state.IsWaiting() {
		w.Refusals = nil
	} else if !old.IsWaiting() {
		w.waitingSince = now
	}

	p.byState[old].Delete(w)
	if state == untracked {
		delete(p.byNamespace[namespace], w.Pod.UID)
		if len(p.byNamespace[namespace]) == 0 {
			delete(p.byNamespace, namespace)
		}
	} else {
		if p.byNamespace[namespace] == nil {
			p.byNamespace[namespace] = map[types.UID]*Pod{}
		}
		p.byNamespace[namespace][w.Pod.UID] = w
		p.byState[state].Insert(w)
	}

	if state == Unschedulable {
		p.ledger.SetUnschedulable(w.Pod, w.Request)
	} else if old == Unschedulable {
		p.ledger.SetUnschedulable(w.Pod, nil)
	}
	if old.IsWaiting() || state.IsWaiting() {
		p.noteChange(namespace, old == Woken) // The room that was set aside passes on.
	}
}

func (p *Pods) noteChange(namespace string, needsReview bool) {
	c := p.changes[namespace]
	c.needsReview = c.needsReview || needsReview
	p.changes[namespace] = c
}

func (p *Pods) find(pod *corev1.Pod) *Pod { return p.byNamespace[pod.Namespace][pod.UID] }

// record returns a pod's record, which is new and untracked if it has none. The record
// takes the request, unless it has a later spec: the scheduling queue can be behind.
func (p *Pods) record(request *ledger.Request) *Pod {
	w := p.find(request.Pod)
	switch {
	case w == nil:
		return &Pod{Request: request}
	case w.Pod.Generation <= request.Pod.Generation:
		w.Request = request
	default:
		p.noteChange(w.Pod.Namespace, true)
	}
	return w
}

// Request returns the request for a version of a pod. It is the one that was
// checked last if the pod has not changed since, which saves evaluating the pod again.
func (p *Pods) Request(pod *corev1.Pod) *ledger.Request {
	if w := p.find(pod); w != nil && w.Pod == pod {
		return w.Request
	}
	return &ledger.Request{Pod: pod}
}

// Enqueue checks a pod that is about to enter the scheduling queue. A refused pod waits until it is woken.
func (p *Pods) Enqueue(request *ledger.Request, now time.Time) []ledger.Refusal {
	if refusals := p.check(request, now); len(refusals) > 0 {
		return refusals
	}
	switch w := p.record(request); {
	case w.State == Refused || w.State == Surplus:
		p.setState(w, Woken, now)
	// A pod that is already charged may have had its last event, and then nothing would remove it.
	case w.State == untracked && !p.ledger.HasPod(request.Pod):
		p.setState(w, Queued, now)
	}
	return nil
}

// Admit checks a pod in its scheduling cycle. A pod that fits is no longer waiting.
// One that is Unschedulable stays so until the cycle's outcome is known.
func (p *Pods) Admit(request *ledger.Request, now time.Time) []ledger.Refusal {
	p.ledger.EndWithdrawal(request.Pod) // Cycles run one at a time, so no other pod can take the room before this one.
	refusals := p.check(request, now)
	if w := p.find(request.Pod); len(refusals) == 0 && w != nil && w.State != Unschedulable {
		p.stopWaiting(w, untracked, now)
	}
	return refusals
}

func (p *Pods) check(request *ledger.Request, now time.Time) []ledger.Refusal {
	refusals := p.ledger.Check(request)
	if len(refusals) > 0 {
		p.ledger.EndNomination(request.Pod)
		p.ledger.EndWithdrawal(request.Pod)
		w := p.record(request)
		w.Refusals = refusals
		p.setState(w, Refused, now)
	}
	return refusals
}

// stopWaiting is setState for a pod that fits.
func (p *Pods) stopWaiting(w *Pod, state State, now time.Time) {
	if w.State.IsWaiting() {
		p.observeWait(now.Sub(w.waitingSince))
	}
	p.setState(w, state, now)
}

// MarkUnschedulable is called when a scheduling cycle has found no node for a pod. It
// reports whether the pod may say so. If not, the pod is Surplus.
func (p *Pods) MarkUnschedulable(pod *corev1.Pod, now time.Time) bool {
	p.ledger.EndWithdrawal(pod) // Another plugin may have ended the cycle before Admit.
	if !p.ledger.HasQuota(pod.Namespace) || p.ledger.HasPod(pod) {
		return true
	}
	c := p.changes[pod.Namespace]
	c.foundNoNode++
	p.changes[pod.Namespace] = c

	w := p.record(p.Request(pod))
	p.ledger.SetUnschedulable(pod, nil) // The pod does not compete with itself.
	p.setUnschedulableOrSurplus(w, now)
	return w.State == Unschedulable
}

func (p *Pods) setUnschedulableOrSurplus(w *Pod, now time.Time) {
	w.Refusals = p.ledger.CheckWithUnschedulable(w.Request)
	if len(w.Refusals) > 0 {
		p.setState(w, Surplus, now)
	} else {
		p.stopWaiting(w, Unschedulable, now)
	}
}

// Update records an unbound pod's new version. With a new spec or owner, a waiting pod may fit.
func (p *Pods) Update(pod *corev1.Pod) {
	w := p.find(pod)
	if w == nil || !w.State.IsWaiting() {
		return
	}
	updated := &ledger.Request{Pod: pod}
	differs := w.Pod.Generation < pod.Generation || w.Owner() != updated.Owner()
	if differs {
		w.Request = updated
	}
	p.noteChange(pod.Namespace, differs)
}

// Remove stops following a pod, because it is charged or will never be scheduled.
func (p *Pods) Remove(pod *corev1.Pod) {
	if w := p.find(pod); w != nil {
		p.setState(w, untracked, time.Time{})
	}
}

// StateOf returns a pod's state. It is none of the named ones if the pod is not followed.
func (p *Pods) StateOf(pod *corev1.Pod) State {
	if w := p.find(pod); w != nil {
		return w.State
	}
	return untracked
}

// List returns copies of a namespace's pods that are waiting or BlockedElsewhere.
func (p *Pods) List(namespace string) (pods []Pod) {
	for _, w := range p.byNamespace[namespace] {
		if w.State.IsWaiting() || w.State == BlockedElsewhere {
			pods = append(pods, *w)
		}
	}
	return pods
}

// Count returns how many pods the quota of that name keeps waiting.
func (p *Pods) Count(namespace, quota string) (n int32) {
	for _, w := range p.byNamespace[namespace] {
		if slices.ContainsFunc(w.Refusals, func(refusal ledger.Refusal) bool { return refusal.Quota == quota }) {
			n++
		}
	}
	return n
}

// AnyWaiting reports whether any pod is waiting, in any namespace.
func (p *Pods) AnyWaiting() bool {
	return len(p.byState[Refused])+len(p.byState[Surplus])+len(p.byState[Woken]) > 0
}
