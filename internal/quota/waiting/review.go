package waiting

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/times"
)

// WakeTimeout is how long room is set aside for a pod that was woken. The pod
// may never come back, as another plugin can refuse it first.
const WakeTimeout = time.Second

// Review is the outcome of checking the waiting pods again.
type Review struct {
	// Changed are the namespaces whose sums or waiting pods may have changed, sorted.
	Changed []string
	// Wake are the pods to send back to the scheduling queue.
	Wake []*corev1.Pod
	// Next is when time alone may next make room, or zero.
	Next time.Time
}

// NeedsReview reports whether anything has changed since the last Review.
func (p *Pods) NeedsReview() bool { return len(p.changes)+len(p.ledger.Changed()) > 0 }

// Review wakes as many waiting pods as fit together. Whatever becomes of those
// pods is another change, so the other waiting pods get their turn.
func (p *Pods) Review(now time.Time) Review {
	for w := range p.byState[Woken] {
		if now.Sub(w.StateSince) >= WakeTimeout {
			p.observeWait(w.StateSince.Sub(w.waitingSince))
			p.setState(w, BlockedElsewhere, now)
		}
	}
	for namespace := range p.ledger.Changed() {
		p.noteChange(namespace, true)
	}
	review := Review{Changed: sets.List(sets.KeySet(p.changes)), Next: p.ledger.NextDeadline()}
	for _, namespace := range review.Changed {
		if p.changes[namespace].needsReview {
			p.reviewUnschedulable(namespace, now)
			review.Wake = append(review.Wake, p.wake(namespace, now)...)
		}
	}
	clear(p.changes)
	p.ledger.ClearChanged()
	for w := range p.byState[Woken] {
		review.Next = times.MinNonZero(review.Next, w.StateSince.Add(WakeTimeout))
	}
	return review
}

// reviewUnschedulable moves unschedulable pods that no longer fit the quota back to waiting.
func (p *Pods) reviewUnschedulable(namespace string, now time.Time) {
	var pods []*Pod
	for _, w := range p.byNamespace[namespace] {
		if w.State == Unschedulable {
			p.ledger.SetUnschedulable(w.Pod, nil)
			pods = append(pods, w)
		}
	}
	slices.SortFunc(pods, func(a, b *Pod) int { return ledger.ByPriorityAndAge(a.Request, b.Request) })
	for _, w := range pods {
		if p.ledger.HasQuota(namespace) {
			p.setUnschedulableOrSurplus(w, now)
		} else {
			p.Remove(w.Pod)
		}
	}
}

// wake checks a namespace's waiting pods again, and returns those that are to be woken.
func (p *Pods) wake(namespace string, now time.Time) (pods []*corev1.Pod) {
	var fitAlone []*ledger.Request
	for _, w := range p.byNamespace[namespace] {
		var refusals []ledger.Refusal
		switch w.State {
		case Refused, Woken:
			refusals = p.ledger.Check(w.Request)
		case Surplus:
			refusals = p.ledger.CheckWithUnschedulable(w.Request)
		default:
			continue
		}
		if len(refusals) > 0 {
			w.Refusals = refusals
		} else {
			fitAlone = append(fitAlone, w.Request)
		}
	}
	slices.SortFunc(fitAlone, ledger.ByPriorityAndAge)
	// Wake two more pods for each pod that found no node, to soon reach one that does find a node.
	extra := fitAlone[:min(len(fitAlone), 2*p.changes[namespace].foundNoNode)]
	for _, request := range slices.Concat(p.ledger.FitTogether(namespace, fitAlone), extra) {
		if w := p.find(request.Pod); w.State != Woken {
			p.setState(w, Woken, now)
			pods = append(pods, w.Pod)
		}
	}
	return pods
}
