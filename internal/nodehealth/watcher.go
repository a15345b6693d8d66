package nodehealth

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/times"
)

// firstListTimeout is how long a Watcher waits for the Leases, without which a mass failure could look small.
const firstListTimeout = 5 * time.Second

// WatcherOptions say what a Watcher watches.
type WatcherOptions struct {
	Client kubernetes.Interface
	// Selects reports whether a node is to be probed. It may look only at the node's labels.
	Selects func(*corev1.Node) bool
	// SilentAfters and UnansweredAfters are the profiles', where they are set. There must be a SilentAfter.
	SilentAfters, UnansweredAfters []time.Duration
	// Dial is net.Dialer's unless it is set.
	Dial DialFunc
}

// Watcher watches the nodes' Leases and probes their machines. Every replica runs one
// from its start, so that a standby knows as much as the leader when it takes over.
type Watcher struct {
	options   WatcherOptions
	ctx       context.Context
	monitor   *Monitor
	prober    prober
	createdAt time.Time
	// timers are all the profiles' timers, in order.
	timers []time.Duration
	// started is set once the Leases have been listed or waited for, and listedAt once they have been listed.
	started     atomic.Bool
	listedAt    atomic.Pointer[time.Time]
	outageSince atomic.Pointer[time.Time]
	changed     atomic.Pointer[func(node string)]

	// mu guards nodes and their fields. The monitor calls the Watcher under its own lock, so it is never called under this one.
	mu    sync.Mutex
	nodes map[string]*watchedNode
}

var _ Source = (*Watcher)(nil)

// NewWatcher returns a Watcher that runs until ctx ends.
func NewWatcher(ctx context.Context, options WatcherOptions) *Watcher {
	w := &Watcher{options: options, ctx: ctx, createdAt: time.Now(), nodes: map[string]*watchedNode{}}
	w.timers = slices.Sorted(slices.Values(slices.Concat(options.SilentAfters, options.UnansweredAfters)))
	w.monitor, w.prober = NewMonitor(options.Client, slices.Min(options.SilentAfters), w), newProber(options.Dial)
	w.OnChange(func(string) {})
	registerMetrics()
	go w.monitor.Run(ctx)
	go w.watchNodes(ctx)
	go w.awaitLeases(ctx)
	return w
}

func (w *Watcher) awaitLeases(ctx context.Context) {
	start := func() {
		w.started.Store(true)
		w.notify("")
	}
	defer time.AfterFunc(firstListTimeout, start).Stop()
	select {
	case <-w.monitor.Listed():
		w.listedAt.Store(new(time.Now()))
		start()
	case <-ctx.Done():
	}
}

// OnChange has a function called with the name of a node whose Evidence has changed in a way
// that may matter, and with no name once the Watcher has started. It must not block.
func (w *Watcher) OnChange(changed func(node string)) { w.changed.Store(&changed) }

func (w *Watcher) notify(node string) { (*w.changed.Load())(node) }

// Started reports whether the Leases have been listed, or waited for long enough.
func (w *Watcher) Started() bool { return w.started.Load() }

// AssumeOutageSince says that no descheduler may have been able to record an outage from then until this one started.
func (w *Watcher) AssumeOutageSince(at time.Time) { w.outageSince.Store(&at) }

// Unwatched implements Source. A process that could not list the Leases at its start may have been cut off with the nodes.
func (w *Watcher) Unwatched() Period {
	// A node that has been lost for longer is not one of the last to come back.
	const longestOutage = 5 * time.Minute
	listedAt := ptr.Deref(w.listedAt.Load(), w.createdAt)
	from := ptr.Deref(w.outageSince.Load(), listedAt)
	if listedAt.Sub(w.createdAt) > firstListTimeout {
		from = time.Time{}
	}
	return Period{times.Max(from, w.createdAt.Add(-longestOutage)), listedAt}
}

// Failure returns nil unless the Leases cannot be watched.
func (w *Watcher) Failure() *Failure { return w.monitor.failure.Load() }

// IsUp is for the Monitor. Kubernetes has given up on a node that is Unknown, and a node that is False still has a kubelet.
func (w *Watcher) IsUp(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.nodes[name]
	return n != nil && n.deletedAt.IsZero() && n.ready != corev1.ConditionUnknown
}

// SetSilent is for the Monitor.
func (w *Watcher) SetSilent(name string, _ bool) { w.notify(name) }

// Evidence implements Source.
func (w *Watcher) Evidence(node *corev1.Node, lease *coordinationv1.Lease, _ time.Time) *Evidence {
	w.mu.Lock()
	n := w.nodes[node.Name]
	if n == nil || n.standIn.UID != node.UID || n.machine.State == Answers || n.machine.State == NotAskedYet {
		w.mu.Unlock()
		return nil
	}
	machine, deleted := n.machine, !n.deletedAt.IsZero()
	w.mu.Unlock()

	e := &Evidence{Machine: machine, Deleted: deleted}
	last, hasLease := w.monitor.lastRenewal(node.Name)
	switch {
	case !hasLease && deleted && lease == nil:
		return e
	case !hasLease || lease != nil && !last.spec.RenewTime.Equal(lease.Spec.RenewTime):
		return nil
	}
	e.Machine, e.Lease, e.RenewedAt = machine.withRenewal(last.heardAt), &coordinationv1.Lease{Spec: last.spec}, last.changedAt
	if last.silent {
		e.UnchangedSince = last.seenAt
	} else if e.Machine.State == NoAddress || e.Machine.State == Unreachable {
		return nil
	}
	return e
}

// Histories implements Source.
func (w *Watcher) Histories(nodes []string) []History {
	histories := make([]History, len(nodes))
	w.mu.Lock()
	for i, name := range nodes {
		if n := w.nodes[name]; n != nil {
			histories[i].Machine = n.machine
		}
	}
	w.mu.Unlock()
	for i, last := range w.monitor.lastRenewals(nodes) {
		histories[i] = History{Machine: histories[i].Machine.withRenewal(last.heardAt), RenewedAt: last.at, Gaps: last.gaps}
	}
	return histories
}

// Deleted implements Source.
func (w *Watcher) Deleted() (deleted []*corev1.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range w.nodes {
		if !n.deletedAt.IsZero() && n.machine.State == StoppedAnswering && n.machine.Unanswered.From.Before(n.deletedAt.Add(sameMoment)) {
			deleted = append(deleted, n.standIn)
		}
	}
	return deleted
}

// Unreachable returns, sorted, the nodes that are out of the probe's reach: they renew their Leases, and do not answer.
func (w *Watcher) Unreachable() (nodes []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, n := range w.nodes {
		if n.machine.State == Unreachable && n.deletedAt.IsZero() && n.ready != corev1.ConditionUnknown {
			nodes = append(nodes, name)
		}
	}
	slices.Sort(nodes)
	return nodes
}
