package ledger

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
)

// CheckBinding is called with an assumed pod's latest version, just before its binding
// is sent. It returns why the binding must not be sent, or nil. A pod that no longer
// fits stops being charged in the same step, unless an earlier attempt may have left.
func (l *Ledger) CheckBinding(pod *corev1.Pod) error {
	e := l.find(pod)
	switch {
	case e == nil || e.state != unsent && e.state != sent:
		return errors.New("the pod's room is no longer reserved")
	case e.Pod.Generation < pod.Generation:
		return errors.New("the pod has changed")
	case l.silent[e.node] && !e.nodeWasSilent:
		return fmt.Errorf("node %s has gone silent", e.node)
	}
	if refusals := l.unchargeOthersToFit(e); len(refusals) > 0 {
		if e.state == unsent {
			l.unassume(e)
		}
		return errors.New(Message(refusals))
	}
	e.state = sent
	l.namespaces[pod.Namespace].unsent.Delete(e)
	return nil
}

// unchargeOthersToFit checks an assumed pod. If a quota has lost room since the pod was
// assumed, the unsent pods that rank behind it give up theirs first, from the last one on.
// Otherwise the first bindings in the queue would be refused, and the last ones pass.
// Nobody is uncharged for a pod that would not fit even then.
func (l *Ledger) unchargeOthersToFit(e *entry) []Refusal {
	refusals := l.Check(&e.Request)
	if len(refusals) == 0 || slices.ContainsFunc(refusals, Refusal.isPermanent) {
		return refusals
	}
	ns := l.namespaces[e.Pod.Namespace]
	var behind []*entry
	for other := range ns.unsent {
		if other.holds == 0 && ByPriorityAndAge(&e.Request, &other.Request) < 0 {
			behind = append(behind, other)
		}
	}
	if len(l.checkWithout(&e.Request, behind)) > 0 {
		return refusals
	}
	slices.SortFunc(behind, func(a, b *entry) int { return ByPriorityAndAge(&b.Request, &a.Request) })
	for _, other := range behind {
		chargesOther := func(r Refusal) bool {
			i, _ := ns.findQuota(r.Quota)
			return usage.InScope(other.Pod, ns.quotas[i].scopes)
		}
		if slices.ContainsFunc(refusals, chargesOther) {
			l.unassume(other)
			refusals = l.Check(&e.Request)
		}
	}
	return refusals
}

// checkWithout is Check as if some other pods of the namespace were not charged.
func (l *Ledger) checkWithout(request *Request, others []*entry) []Refusal {
	update := func(sign sign) {
		for _, s := range l.namespaces[request.Pod.Namespace].quotas {
			for _, other := range others {
				s.update(other, sign)
			}
		}
	}
	update(minus)
	defer update(plus)
	return l.Check(request)
}

// WithdrawBinding keeps the room of an assumed pod whose binding will not be sent, for
// the pod's next cycle. It returns the request for Forget, or nil if the pod has no room.
func (l *Ledger) WithdrawBinding(pod *corev1.Pod) *Request {
	e := l.find(pod)
	if e == nil || e.state != unsent && e.state != sent {
		return nil
	}
	request := e.Request
	l.assume(&entry{Request: request, node: e.node, state: withdrawn, assumed: &request})
	return &request
}

// EndWithdrawal ends a pod's charge if the room was only kept for the pod's next cycle.
func (l *Ledger) EndWithdrawal(pod *corev1.Pod) {
	if e := l.find(pod); e != nil && e.state == withdrawn {
		l.unassume(e)
	}
}

// Hold keeps an assumed pod charged until Release is called, or the pod is bound or
// gone, whatever becomes of its later scheduling cycles. Holds add up.
func (l *Ledger) Hold(pod *corev1.Pod) {
	if e := l.find(pod); e != nil && e.state != bound {
		e.holds++
	}
}

// IsHeld reports whether a pod has a hold to release.
func (l *Ledger) IsHeld(pod *corev1.Pod) bool {
	e := l.find(pod)
	return e != nil && e.holds > 0
}

// Release undoes one Hold.
func (l *Ledger) Release(pod *corev1.Pod) {
	if !l.IsHeld(pod) {
		return
	}
	e := l.find(pod)
	e.holds--
	if e.state == held {
		l.unassume(e)
	}
}
