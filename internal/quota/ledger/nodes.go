package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/internal/times"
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

// Down returns the nodes that are down.
func (l *Ledger) Down() NodeSet { return l.down }

// Silent returns the nodes that are silent, by their Lease or by the descheduler's taint.
func (l *Ledger) Silent() NodeSet { return l.silent }

// IsUp reports whether a node exists and is not down.
func (l *Ledger) IsUp(node string) bool { return l.nodes.Has(node) && !l.down[node] }

// SetNode records that a node exists, and whether it is down.
func (l *Ledger) SetNode(name string, down bool) {
	l.nodes.Insert(name)
	l.down = l.down.with(name, down)
	l.reviewNode(name)
}

// RemoveNode records that a node has been deleted.
func (l *Ledger) RemoveNode(name string) {
	l.nodes.Delete(name)
	l.down = l.down.with(name, false)
	l.SetSilentTaint(name, false)
	l.reviewNode(name)
}

// SetSilent records whether a node's Lease shows it to be silent.
func (l *Ledger) SetSilent(name string, silent bool) {
	l.overdue = l.overdue.with(name, silent)
	l.reviewSilence(name)
}

// SetSilentTaint records whether the descheduler has found a node silent. It may be the first
// to, and the room of the pods that it removes must be kept all the same.
func (l *Ledger) SetSilentTaint(name string, tainted bool) {
	if l.tainted[name] != tainted {
		l.tainted = l.tainted.with(name, tainted)
		l.reviewSilence(name)
	}
}

func (l *Ledger) reviewSilence(name string) {
	l.silent = l.silent.with(name, l.overdue[name] || l.tainted[name])
	l.reviewNode(name)
}

// NextDeadline returns when Advance may next change a sum, or zero.
func (l *Ledger) NextDeadline() time.Time { return l.nextDeadline }

// Advance moves the ledger's time forward.
func (l *Ledger) Advance(now time.Time) {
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
	for _, ns := range l.namespaces {
		for _, s := range ns.quotas {
			l.expireReservations(s)
		}
	}
}

// reviewNode moves a node's terminating pods between the used and the discounted sums.
// It takes them in the order of their deletion, as that is the order in which they are replaced.
func (l *Ledger) reviewNode(name string) {
	byDeletion := func(a, b *entry) int {
		return cmp.Or(times.DeletedAt(a.Pod).Compare(times.DeletedAt(b.Pod)), cmp.Compare(a.Pod.Name, b.Pod.Name))
	}
	for _, e := range slices.SortedFunc(maps.Values(l.terminating[name]), byDeletion) {
		if reason := l.reasonFor(e); reason != e.reason {
			updated := *e
			updated.reason = reason
			l.replace(e, &updated)
		}
		l.noteDeadline(e.Pod.DeletionTimestamp.Time)
	}
}

func (l *Ledger) indexTerminating(e *entry) {
	if e.Pod.DeletionTimestamp == nil {
		return
	}
	if l.terminating[e.node] == nil {
		l.terminating[e.node] = map[types.UID]*entry{}
	}
	l.terminating[e.node][e.Pod.UID] = e
	l.noteDeadline(e.Pod.DeletionTimestamp.Time)
}

// HasVictims reports whether a node is up, and pods that were preempted are still terminating there.
func (l *Ledger) HasVictims(node string) bool {
	preempted := func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == corev1.PodReasonPreemptionByScheduler
	}
	for _, e := range l.terminating[node] {
		if slices.ContainsFunc(e.Pod.Status.Conditions, preempted) {
			return l.IsUp(node)
		}
	}
	return false
}

func (l *Ledger) noteDeadline(deadline time.Time) {
	l.nextDeadline = times.MinAfter(l.now, l.nextDeadline, deadline)
}

func (l *Ledger) health(node string) verdict.NodeHealth {
	return verdict.NodeHealth{Gone: !l.nodes.Has(node), Down: l.down[node], Silent: l.silent[node]}
}

func (l *Ledger) reasonFor(e *entry) v1alpha1.DiscountReason {
	return verdict.DiscountReason(e.Pod, l.health(e.node), l.now)
}
