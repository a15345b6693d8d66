package nodehealth

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// probeInterval is the pause between two probes of a node whose Lease is overdue.
	probeInterval = 2 * time.Second
	// firstListTimeout is how long a Watcher waits for the Leases, without which a mass failure could look small.
	firstListTimeout = 5 * time.Second
	// missesAfterAnswer is how many probes in a row a machine must miss once it has answered one. A packet may get lost.
	missesAfterAnswer = 3
	// longestOutage is how far back an outage that ended before a Watcher started is taken to reach.
	longestOutage = 5 * time.Minute
)

// WatcherOptions say what a Watcher watches, and whom it tells.
type WatcherOptions struct {
	Client kubernetes.Interface
	// SilentAfter is how long a Lease must go unrenewed before its machine is probed.
	SilentAfter time.Duration
	// ReadyNode returns a node if it is Ready and may be found silent, or else nil. It must not block.
	ReadyNode func(name string) *corev1.Node
	// Probe reports whether a node's machine answers.
	Probe func(context.Context, *corev1.Node) bool
	// Changed is called with the name of a node whose silence has begun or ended, and
	// with no name once the Watcher has started. It must not block.
	Changed func(node string)
	// AfterOutage says that the API server could not be reached just before the Watcher started.
	AfterOutage bool
}

// Watcher finds the nodes whose Lease is overdue and whose machine does not answer.
type Watcher struct {
	options   WatcherOptions
	ctx       context.Context
	monitor   *Monitor
	createdAt time.Time
	started   atomic.Bool

	mu sync.Mutex
	// probes has an entry for each node whose Lease is overdue.
	probes map[string]*probe
}

type probe struct {
	stop       context.CancelFunc
	unanswered bool
	answeredAt time.Time
}

// NewWatcher returns a Watcher that runs until ctx ends.
func NewWatcher(ctx context.Context, options WatcherOptions) *Watcher {
	w := &Watcher{options: options, ctx: ctx, createdAt: time.Now(), probes: map[string]*probe{}}
	w.monitor = NewMonitor(options.Client, options.SilentAfter, w)
	go w.monitor.Run(ctx)
	go func() {
		select {
		case <-w.monitor.Listed():
		case <-time.After(firstListTimeout):
		case <-ctx.Done():
		}
		w.started.Store(true)
		options.Changed("")
	}()
	return w
}

// Started reports whether the Leases have been listed, or waited for long enough.
func (w *Watcher) Started() bool { return w.started.Load() }

// Failure returns nil unless the Leases cannot be watched.
func (w *Watcher) Failure() *Failure { return w.monitor.failure.Load() }

// IsUp is for the Monitor.
func (w *Watcher) IsUp(name string) bool { return w.options.ReadyNode(name) != nil }

// SetSilent is for the Monitor. It begins and ends the probing of a node.
func (w *Watcher) SetSilent(name string, overdue bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.probes[name]; old != nil {
		old.stop()
		delete(w.probes, name)
		w.options.Changed(name)
	}
	if overdue {
		ctx, stop := context.WithCancel(w.ctx)
		w.probes[name] = &probe{stop: stop}
		go w.keepProbing(ctx, name, w.probes[name])
	}
}

// keepProbing goes on, as a machine can fail after its kubelet, or come back before it.
func (w *Watcher) keepProbing(ctx context.Context, name string, p *probe) {
	var answering bool
	for ok := true; ok; ok = apicall.Sleep(ctx, probeInterval) {
		node := w.options.ReadyNode(name)
		if node == nil {
			continue
		}
		alive := w.options.Probe(ctx, node)
		for misses := 1; !alive && answering && misses < missesAfterAnswer; misses++ {
			alive = w.options.Probe(ctx, node)
		}
		answering = alive
		w.mu.Lock()
		changed := p.unanswered == alive
		isNews := changed || alive && p.answeredAt.IsZero()
		p.unanswered = !alive
		if alive {
			p.answeredAt = time.Now()
		}
		w.mu.Unlock()
		if changed {
			w.options.Changed(name)
		}
		if isNews && alive && ctx.Err() == nil {
			klog.FromContext(ctx).Info("The node's machine answers, so only its kubelet is away. Waiting for Kubernetes", "node", name)
		}
	}
}

// MayBeSilent reports whether a node's Lease is overdue and its machine does not answer.
func (w *Watcher) MayBeSilent(node *corev1.Node, _ time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.probes[node.Name]
	return p != nil && p.unanswered
}

// Silence returns nil unless a node's machine does not answer, and that Lease is the one that is overdue.
func (w *Watcher) Silence(node *corev1.Node, lease *coordinationv1.Lease, _ time.Time) *verdict.Silence {
	s := w.monitor.Silence(node.Name)
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.probes[node.Name]
	if s == nil || lease == nil || p == nil || !p.unanswered || !s.Lease.Spec.RenewTime.Equal(lease.Spec.RenewTime) {
		return nil
	}
	s.AnsweredAt = p.answeredAt
	return s
}

// Renewals yields the last renewal of each of those nodes. After an outage it takes all
// of them to have just returned, since a Watcher that starts then has not seen them go.
func (w *Watcher) Renewals(nodes []string) iter.Seq[verdict.Renewal] {
	return func(yield func(verdict.Renewal) bool) {
		for r := range w.monitor.Renewals(nodes) {
			if w.options.AfterOutage && r.GapUntil.IsZero() {
				r.GapFrom, r.GapUntil = w.createdAt.Add(-longestOutage), w.createdAt
			}
			if !yield(r) {
				return
			}
		}
	}
}
