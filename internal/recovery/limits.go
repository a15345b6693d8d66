package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/judge"
)

// limitState applies the policy's limits to evictions that run side by side. An
// eviction is counted when it starts, and given back if it is known to have failed.
type limitState struct {
	allowance *judge.Allowance
	resetAt   time.Time
	// inFlight is the number of evictions that may yet be given back.
	inFlight int
	// waiting are the nodes that have a pod over a limit.
	waiting sets.Set[string]
	// counted are the pods that the metrics have counted as over a limit in this cycle.
	counted sets.Set[types.UID]
}

// exceedsLimit counts an eviction against the limits, unless one has been reached.
func (s *nodeSync) exceedsLimit(t *task) bool {
	if t.action != actionEvict || t.byHand {
		return false
	}
	err := s.limits.allowance.Take(t.pod)
	v, reached := judge.LimitReached(err)
	if !reached {
		t.allowance = s.limits.allowance
		s.limits.inFlight++
		return false
	}
	s.limits.waiting.Insert(s.node.Object.Name)
	// While evictions are in flight, it is not yet known whether the limit will be used up.
	if s.limits.inFlight > 0 {
		return true
	}
	s.block(t, v)
	if !s.limits.counted.Has(t.uid) {
		s.limits.counted.Insert(t.uid)
		countAction(t.profile, actionEvict, resultBlocked)
		s.Evictor.LimitReached(t.pod, t.profile.Name, err, recorder{s.controller, s.node.Object})
	}
	return true
}

func (c *controller) evictionEnded(t *task) {
	if t.err != nil && !t.uncertain {
		t.allowance.Return(t.pod)
	}
	if c.limits.inFlight--; t.err != nil || c.limits.inFlight == 0 {
		c.requeueLimitedNodes()
	}
}

func (c *controller) resetLimitsIfDue() {
	if now := c.now(); !now.Before(c.limits.resetAt) {
		c.limits.allowance, c.limits.resetAt = c.Limits.NewAllowance(), now.Add(c.interval)
		clear(c.limits.counted)
		clear(c.woken)
		c.requeueLimitedNodes()
	}
	c.requeueAt(judge.ClusterKey, c.limits.resetAt)
}

func (c *controller) requeueLimitedNodes() {
	for name := range c.limits.waiting {
		c.requeue(name, changeDelay)
	}
	clear(c.limits.waiting)
}
