package notreadynodes

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// claims keep the overlapping passes of a long-running loop from doing the same
// work twice, or again too soon. No verdict depends on them.
type claims struct {
	mu   sync.Mutex
	held map[task]claim
	// failing is until when some task waits to be tried again after a failure.
	failing time.Time
}

// task is one action on one object.
type task struct {
	action string
	uid    types.UID
}

type claim struct {
	// until is zero while the work is under way.
	until time.Time
	// blocked is set if the attempt was refused.
	blocked *verdict.Verdict
}

// claim reports whether this pass is to do a task. If not, and a recent attempt
// was refused, it returns that refusal.
func (p *plugin) claim(t task) (ok bool, blocked *verdict.Verdict) {
	if p.host.Loop == nil {
		return true, nil
	}
	p.claims.mu.Lock()
	defer p.claims.mu.Unlock()
	if other, found := p.claims.held[t]; found {
		p.wakeAt(other.until)
		return false, other.blocked
	}
	p.claims.held[t] = claim{}
	return true, nil
}

// release ends the work on a task, which is not tried again before until.
func (p *plugin) release(t task, until time.Time, blocked *verdict.Verdict) {
	if p.host.Loop == nil {
		return
	}
	p.claims.mu.Lock()
	defer p.claims.mu.Unlock()
	p.claims.held[t] = claim{until: until, blocked: blocked}
	p.wakeAt(p.clock.Now())
}

// noteFailure keeps the passes that skip a failed task from counting as finished.
func (c *claims) noteFailure(until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if until.After(c.failing) {
		c.failing = until
	}
}

func (c *claims) failingAt(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return t.Before(c.failing)
}

func (c *claims) expire(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.held, func(_ task, c claim) bool { return !c.until.IsZero() && !now.Before(c.until) })
}
