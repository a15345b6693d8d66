package nodehealth

import (
	"iter"
	"sync"
	"time"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// RecountInterval is how long a BrakeCounter keeps a count.
const RecountInterval = 250 * time.Millisecond

// BrakeCounter adds to a brake the Ready nodes that stopped renewing their Lease together with one node.
//
// Each count goes through all nodes, and a mass failure needs thousands at once. So the
// nodes that have missed their renewal within the same moment share one, for a moment.
type BrakeCounter struct {
	renewals func(nodes []string) iter.Seq[verdict.Renewal]

	mu        sync.Mutex
	countedAt time.Time
	counts    map[countKey]int
}

type countKey struct {
	rules  *verdict.Rules
	missed time.Time
}

// NewBrakeCounter returns a BrakeCounter that learns from that function when nodes last renewed.
func NewBrakeCounter(renewals func(nodes []string) iter.Seq[verdict.Renewal]) *BrakeCounter {
	return &BrakeCounter{renewals: renewals}
}

// BrakeFor returns the brake for one node. Up are the nodes that b counts as up.
func (c *BrakeCounter) BrakeFor(node verdict.Node, rules *verdict.Rules, b verdict.Brake, up []string, now time.Time) verdict.Brake {
	missed := node.MissedRenewal()
	if missed.IsZero() || b.Engaged() || node.Fenced() {
		return b
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.countedAt) >= RecountInterval {
		c.countedAt, c.counts = time.Now(), map[countKey]int{}
	}
	k := countKey{rules, missed.Add(RecountInterval).Truncate(RecountInterval).UTC()} // A later time counts more nodes.
	if _, counted := c.counts[k]; !counted {
		c.counts[k] = rules.CountUnheard(b, k.missed, c.renewals(up), now).Unheard
	}
	b.Down, b.Unheard = b.Down+c.counts[k], c.counts[k]
	return b
}
