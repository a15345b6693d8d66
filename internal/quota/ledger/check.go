package ledger

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Check returns the refusals of all quotas that a pod does not fit. A bound pod
// fits, and an assumed pod does not compete with its own charge.
func (l *Ledger) Check(request *Request) []Refusal {
	ns, own := l.namespaces[request.Pod.Namespace], l.find(request.Pod)
	if ns == nil || own != nil && own.state == bound {
		return nil
	}
	var refusals []Refusal
	for _, s := range ns.quotas {
		if own != nil {
			s.update(own, minus)
		}
		if refusal, refused := s.refuses(request, ns.incompleteGang(request.Pod), nil); refused {
			refusals = append(refusals, refusal)
		}
		if own != nil {
			s.update(own, plus)
		}
	}
	return refusals
}

// requested returns what must be free in the quota for a pod, or for its gang if that is not nil.
func (s *quotaSums) requested(request *Request, g *gang) corev1.ResourceList {
	var resources corev1.ResourceList
	if usage.InScope(request.Pod, s.scopes) {
		resources = request.resources()
	}
	if g != nil {
		return quotav1.Max(resources, g.need(s))
	}
	return resources
}

// refuses counts alsoUsed, which may be nil, as if it were used.
func (s *quotaSums) refuses(request *Request, g *gang, alsoUsed corev1.ResourceList) (Refusal, bool) {
	r := Refusal{Quota: s.quota.Name, owner: request.Owner().UID, requested: s.requested(request, g)}
	if usage.InScope(request.Pod, s.scopes) {
		r.omissions = request.omissions(s.limited)
	}
	left := s.room
	if alsoUsed != nil {
		left.used = quotav1.Add(left.used, alsoUsed)
	}
	r.exceeded = left.exceeded(r.owner, r.requested, s.quota.Spec.Hard)
	if len(r.exceeded) == 0 && r.omissions == nil {
		return Refusal{}, false
	}
	if tooLarge := verdict.Exceeded(r.requested, nil, s.quota.Spec.Hard); len(tooLarge) > 0 {
		r.exceeded, r.never = tooLarge, true
	}
	if g != nil {
		r.gang = g.name
	}
	if s.snapshot == nil {
		s.snapshot = &sumsSnapshot{quota: s.quota, used: s.used.DeepCopy(), discounted: s.discounted.DeepCopy(), reservations: s.reservations()}
	}
	r.sums = s.snapshot
	return r, true
}

// FitTogether takes requests of one namespace that each fit alone. It returns
// those that fit together, preferring earlier ones.
func (l *Ledger) FitTogether(namespace string, requests []*Request) []*Request {
	ns := l.namespaces[namespace]
	if ns == nil || len(requests) < 2 {
		return requests
	}
	rooms := make([]*room, len(ns.quotas))
	for i, s := range ns.quotas {
		rooms[i] = s.clone()
	}
	var fitting []*Request
	gangs := sets.New[*gang]()
	for _, request := range requests {
		g := ns.incompleteGang(request.Pod)
		// A gang takes its room with its first pod, and a pod that is assumed has taken it.
		if gangs.Has(g) || ns.pods[request.Pod.UID] != nil || ns.take(rooms, request, g) {
			fitting = append(fitting, request)
			if g != nil {
				gangs.Insert(g)
			}
		}
	}
	return fitting
}

// take charges a request to the rooms of the namespace's quotas, if it fits all of them.
func (ns *namespace) take(rooms []*room, request *Request, g *gang) bool {
	for i, s := range ns.quotas {
		if len(rooms[i].exceeded(request.Owner().UID, s.requested(request, g), s.quota.Spec.Hard)) > 0 {
			return false
		}
	}
	for i, s := range ns.quotas {
		rooms[i].take(request.Owner().UID, s.requested(request, g))
	}
	return true
}
