package nodehealth

import (
	"iter"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// forgetAfter is longer than Kubernetes takes to mark all nodes down when none renews its Lease.
const forgetAfter = 90 * time.Second

// renewals records when each node's Lease was last seen to change, by this
// process's clock. A Lease that is seen for the first time counts as renewed
// then, so a restart makes no node silent.
type renewals struct {
	silentAfter time.Duration
	nodes       Nodes
	// listed is closed by markListed, once all Leases have been seen.
	listed     chan struct{}
	markListed func()

	mu   sync.Mutex
	last map[string]*lastRenewal
	// observedAt is when the watch last delivered any Lease.
	observedAt time.Time
}

type lastRenewal struct {
	// at is the renewal's time, and gaps are around those that the node has missed. The control
	// plane's times stay right when the watch is late, or this process has been paused.
	at   time.Time
	gaps []Period
	// spec has the renewTime by the node's own clock, which is only compared for equality.
	spec coordinationv1.LeaseSpec
	// changedAt is when the Lease was first seen so. seenAt is the same, or the last reset.
	changedAt, seenAt time.Time
	// heardAt is when the kubelet was surely alive, or zero if the Lease is as it was first listed.
	heardAt time.Time
	timeout time.Duration
	silent  bool
}

func (l *lastRenewal) due() time.Time { return l.seenAt.Add(l.timeout) }

func newRenewals(silentAfter time.Duration, nodes Nodes) *renewals {
	r := &renewals{silentAfter: silentAfter, nodes: nodes, listed: make(chan struct{}), last: map[string]*lastRenewal{}}
	r.markListed = sync.OnceFunc(func() { close(r.listed) })
	return r
}

// Listed is closed once the Leases have been listed for the first time.
func (r *renewals) Listed() <-chan struct{} { return r.listed }

// lastRenewal returns what has been seen of a node's Lease, and whether it has one.
func (r *renewals) lastRenewal(node string) (lastRenewal, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last[node]
	return ptr.Deref(last, lastRenewal{}), last != nil
}

// lastRenewals yields the index and last renewal of each of those nodes that has a Lease. It keeps the
// lock meanwhile. It yields none once the watch has been failing for so long that they tell nothing.
func (r *renewals) lastRenewals(nodes []string) iter.Seq2[int, *lastRenewal] {
	return func(yield func(int, *lastRenewal) bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if time.Since(r.observedAt) > forgetAfter {
			return
		}
		for i, node := range nodes {
			if last := r.last[node]; last != nil && !yield(i, last) {
				return
			}
		}
	}
}

// observe records a Lease that the watch has delivered. A renewal ends a node's silence.
func (r *renewals) observe(lease *coordinationv1.Lease, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observedAt = now
	last := r.last[lease.Name]
	if last == nil {
		last = &lastRenewal{}
		r.last[lease.Name] = last
	} else if last.spec.RenewTime.Equal(lease.Spec.RenewTime) {
		return
	}
	renewal := verdict.Renewal{At: last.at}.Renewed(lease, now)
	if !renewal.GapUntil.IsZero() {
		last.gaps = appendPeriod(last.gaps, Period{renewal.GapFrom, renewal.GapUntil})
	}
	select {
	case <-r.listed:
		last.heardAt = times.Min(renewal.At, now)
	default:
	}
	last.at, last.spec, last.changedAt, last.seenAt, last.timeout = renewal.At, lease.Spec, now, now, verdict.SilenceTimeout(r.silentAfter, lease)
	r.setSilent(lease.Name, false)
}

// appendPeriod never modifies periods. Of too many it joins the oldest two, which errs on the side of an outage.
func appendPeriod(periods []Period, period Period) []Period {
	const maxPeriods = 16
	periods = append(slices.Clone(periods), period)
	if len(periods) > maxPeriods {
		periods[1].From = periods[0].From
		periods = periods[1:]
	}
	return periods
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
func (r *renewals) confirm(lease *coordinationv1.Lease, mayTurnSilent bool, now time.Time) (silent, behind bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last[lease.Name]
	if last == nil || now.Before(last.due()) {
		return false, false
	}
	behind = !last.spec.RenewTime.Equal(lease.Spec.RenewTime)
	r.setSilent(lease.Name, mayTurnSilent && !behind)
	return last.silent, behind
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
