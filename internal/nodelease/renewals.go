package nodelease

import (
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// renewals records when each node's Lease was last seen to change, by this
// process's clock. A Lease that is seen for the first time counts as renewed
// then, so a restart makes no node silent.
type renewals struct {
	silentAfter time.Duration
	nodes       Nodes

	mu   sync.Mutex
	last map[string]*lastRenewal
}

type lastRenewal struct {
	// renewTime is by the node's own clock, so it is only compared for equality.
	renewTime *metav1.MicroTime
	seenAt    time.Time
	// timeout is silentAfter, or longer for a kubelet that is set to renew less often than usual.
	timeout time.Duration
	silent  bool
}

func (l *lastRenewal) due() time.Time { return l.seenAt.Add(l.timeout) }

func newRenewals(silentAfter time.Duration, nodes Nodes) *renewals {
	return &renewals{silentAfter: silentAfter, nodes: nodes, last: map[string]*lastRenewal{}}
}

// observe records a Lease that the watch has delivered. A renewal ends a node's silence.
func (r *renewals) observe(lease *coordinationv1.Lease, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last[lease.Name]
	if last == nil {
		last = &lastRenewal{}
		r.last[lease.Name] = last
	} else if last.renewTime.Equal(lease.Spec.RenewTime) {
		return
	}
	const usualDuration = 40 * time.Second
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	last.timeout = r.silentAfter + max(0, duration-usualDuration)/4 // A kubelet renews four times in its Lease's duration.
	last.renewTime, last.seenAt = lease.Spec.RenewTime, now
	r.setSilent(lease.Name, false)
}

// overdue returns the nodes that are up, overdue and not yet silent, and when the
// next node may be overdue. It reports tooMany if most nodes would be silent, as
// the fault is then likelier to be in this process's view of them.
func (r *renewals) overdue(now time.Time) (nodes []string, next time.Time, tooMany bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next = now.Add(r.silentAfter)
	var up, late int
	for node, last := range r.last {
		if !r.nodes.IsUp(node) {
			continue
		}
		up++
		if due := last.due(); !now.Before(due) {
			if late++; !last.silent {
				nodes = append(nodes, node)
			}
		} else if due.Before(next) {
			next = due
		}
	}
	slices.Sort(nodes)
	return nodes, next, late > 1 && 2*late > up
}

// confirm takes a live read of an overdue Lease. It reports whether the node is
// now silent, or else whether the read shows that the watch is behind.
func (r *renewals) confirm(lease *coordinationv1.Lease, now time.Time) (silent, behind bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last[lease.Name]
	if last == nil || now.Before(last.due()) {
		return false, false
	}
	r.setSilent(lease.Name, last.renewTime.Equal(lease.Spec.RenewTime))
	return last.silent, !last.silent
}

// reset counts every Lease as renewed now.
func (r *renewals) reset(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for node, last := range r.last {
		last.seenAt = now
		r.setSilent(node, false)
	}
}

// deleteFunc forgets the nodes whose Lease is gone.
func (r *renewals) deleteFunc(isGone func(node string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for node := range r.last {
		if isGone(node) {
			r.setSilent(node, false)
			delete(r.last, node)
		}
	}
}

func (r *renewals) setSilent(node string, silent bool) {
	if last := r.last[node]; last.silent != silent {
		last.silent = silent
		r.nodes.SetSilent(node, silent)
	}
}
