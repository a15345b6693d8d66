package quota

import (
	"maps"
	"time"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// NodeSet is a set of node names that is never modified, so it can be read without a lock.
type NodeSet map[string]bool

func (s NodeSet) with(name string, member bool) NodeSet {
	if s[name] == member {
		return s
	}
	changed := NodeSet{name: true}
	maps.Copy(changed, s)
	if !member {
		delete(changed, name)
	}
	return changed
}

func (l *Ledger) isUp(node string) bool { return l.nodes.Has(node) && !l.down[node] }

// SetNode records that a node exists, and whether it is down.
func (l *Ledger) SetNode(name string, down bool) {
	l.nodes.Insert(name)
	l.down = l.down.with(name, down)
	l.reviewNode(name)
}

func (l *Ledger) removeNode(name string) {
	l.nodes.Delete(name)
	l.down = l.down.with(name, false)
	l.reviewNode(name)
}

// SetSilent records whether a node is silent.
func (l *Ledger) SetSilent(name string, silent bool) {
	l.silent = l.silent.with(name, silent)
	l.reviewNode(name)
}

// advance moves the ledger's time forward.
func (l *Ledger) advance(now time.Time) {
	if now.After(l.now) {
		l.now = now
	}
	if l.nextDeadline.IsZero() || l.now.Before(l.nextDeadline) {
		return
	}
	l.nextDeadline = time.Time{}
	for node := range l.terminating {
		l.reviewNode(node)
	}
}

// reviewNode moves a node's terminating pods between the used and the discounted sums.
func (l *Ledger) reviewNode(name string) {
	for e := range l.terminating[name] {
		if reason := l.reasonFor(e); reason != e.reason {
			l.update(e, minus)
			e.reason = reason
			l.update(e, plus)
		}
		l.noteDeadline(e)
	}
}

func (l *Ledger) noteDeadline(e *entry) {
	if deadline := e.Pod.DeletionTimestamp.Time; deadline.After(l.now) {
		l.nextDeadline = earlier(l.nextDeadline, deadline)
	}
}

// earlier returns the earlier of two times. The first may be zero, which means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func (l *Ledger) reasonFor(e *entry) v1alpha1.DiscountReason {
	node := verdict.NodeHealth{Gone: !l.nodes.Has(e.node), Down: l.down[e.node], Silent: l.silent[e.node]}
	return verdict.DiscountReason(e.Pod, node, l.now)
}
