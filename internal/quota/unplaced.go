package quota

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
)

// A pod that fits its quotas but no node is unplaced. It is not charged, as it may never
// run. But autoscalers buy nodes for it, so only as many pods are unplaced as the
// quotas could admit together. The surplus waits for quota, though it still takes any
// node that it can get.

// Unplace is called when a scheduling cycle has found no node for a pod. It reports
// whether the pod may say so. If not, the pod waits.
func (c *Cache) Unplace(pod *corev1.Pod) bool {
	c.lock()
	defer c.unlock()
	if !c.ledger.hasQuota(pod.Namespace) || c.ledger.find(pod) != nil {
		return true
	}
	c.waiting.misses[pod.Namespace]++
	c.ledger.setUnplaced(pod, nil)
	return c.unplace(&Request{Pod: pod})
}

func (c *Cache) unplace(request *Request) bool {
	refusals := c.ledger.checkBesideUnplaced(request)
	if len(refusals) == 0 {
		c.ledger.setUnplaced(request.Pod, request)
		return true
	}
	c.waiting.add(*request, refusals, c.clock.Now())
	c.waiting.find(request.Pod).surplus = true
	return false
}

// reviewUnplaced has those of a namespace's unplaced pods wait for which there is no longer room.
func (c *Cache) reviewUnplaced(namespace string) {
	ns := c.ledger.namespaces[namespace]
	if ns == nil || len(ns.unplaced) == 0 {
		return
	}
	requests := slices.SortedFunc(maps.Values(ns.unplaced), byPriorityAndAge)
	for _, request := range requests {
		c.ledger.setUnplaced(request.Pod, nil)
	}
	for _, request := range requests {
		if c.ledger.hasQuota(namespace) {
			c.unplace(request)
		}
	}
}

// setUnplaced counts a pod as unplaced with that request, or no longer if it is nil.
func (l *Ledger) setUnplaced(pod *corev1.Pod, request *Request) {
	ns := l.namespaces[pod.Namespace]
	if ns == nil || ns.unplaced[pod.UID] == request {
		return
	}
	for _, s := range ns.quotas {
		s.updateUnplaced(ns.unplaced[pod.UID], minus)
		s.updateUnplaced(request, plus)
	}
	if ns.unplaced[pod.UID] = request; request == nil {
		delete(ns.unplaced, pod.UID)
		l.changed.Insert(pod.Namespace)
	}
}

func (s *quotaSums) updateUnplaced(request *Request, sign sign) {
	if request != nil && usage.InScope(request.Pod, s.scopes) {
		s.add(s.unplaced, request.resources(), sign)
	}
}

// checkBesideUnplaced is Check for a pod that is not charged, as if the unplaced pods were.
func (l *Ledger) checkBesideUnplaced(request *Request) []Refusal {
	refusals := l.Check(request)
	if ns := l.namespaces[request.Pod.Namespace]; ns != nil && len(refusals) == 0 {
		for _, s := range ns.quotas {
			if refusal, refused := s.refuses(request, nil, s.unplaced); refused {
				refusal.forUnplaced = true
				refusals = append(refusals, refusal)
			}
		}
	}
	return refusals
}
