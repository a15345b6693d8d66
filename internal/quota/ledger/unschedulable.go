package ledger

import (
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
)

// SetUnschedulable adds a pod to those that fit their quotas but no node, or takes
// it out if the request is nil. They are summed, but not charged.
func (l *Ledger) SetUnschedulable(pod *corev1.Pod, request *Request) {
	ns := l.namespaces[pod.Namespace]
	if ns == nil || ns.unschedulable[pod.UID] == request {
		return
	}
	for _, s := range ns.quotas {
		s.updateUnschedulable(ns.unschedulable[pod.UID], minus)
		s.updateUnschedulable(request, plus)
	}
	ns.unschedulable[pod.UID] = request
	if request == nil {
		delete(ns.unschedulable, pod.UID)
		l.changed.Insert(pod.Namespace)
	}
}

func (s *quotaSums) updateUnschedulable(request *Request, sign sign) {
	if request != nil && usage.InScope(request.Pod, s.scopes) {
		s.add(s.unschedulable, request.resources(), sign)
	}
}

// CheckWithUnschedulable is Check for a pod that is not charged, as if the unschedulable pods were.
func (l *Ledger) CheckWithUnschedulable(request *Request) []Refusal {
	refusals := l.Check(request)
	if ns := l.namespaces[request.Pod.Namespace]; ns != nil && len(refusals) == 0 {
		for _, s := range ns.quotas {
			if refusal, refused := s.refuses(request, nil, s.unschedulable); refused {
				refusal.forUnschedulable = true
				refusals = append(refusals, refusal)
			}
		}
	}
	return refusals
}
