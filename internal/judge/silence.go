package judge

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// probeInterval is the pause between two probes of a node whose Lease is overdue.
	probeInterval = 2 * time.Second
	// firstListTimeout is how long the first snapshot waits for the Leases, without which a mass failure could look small.
	firstListTimeout = 5 * time.Second
	// missesAfterAnswer is how many probes in a row a machine must miss once it has answered one. A packet may get lost.
	missesAfterAnswer = 3
)

// silenceWatch finds the nodes whose Lease is overdue and whose machine does not answer.
// A nil silenceWatch finds none.
type silenceWatch struct {
	planner *Planner
	monitor *nodehealth.Monitor
	started atomic.Bool

	mu sync.Mutex
	// probes has an entry for each node whose Lease is overdue.
	probes map[string]*probe
}

type probe struct {
	stop       context.CancelFunc
	unanswered bool
	answeredAt time.Time
}

// watchSilence returns nil unless the planner watches, and a profile has silentAfter.
func watchSilence(p *Planner) *silenceWatch {
	shortest := p.shortestSilentAfter()
	if shortest == 0 || !p.Watch {
		return nil
	}
	w := &silenceWatch{planner: p, probes: map[string]*probe{}}
	w.monitor = nodehealth.NewMonitor(p.Live.Client, shortest, w)
	go w.monitor.Run(p.ctx)
	go func() {
		select {
		case <-w.monitor.Listed():
		case <-time.After(firstListTimeout):
		case <-p.ctx.Done():
		}
		w.started.Store(true)
		p.Changed(ClusterKey)
	}()
	return w
}

// shortestSilentAfter is zero if no profile has one.
func (p *Planner) shortestSilentAfter() (shortest time.Duration) {
	for _, profile := range p.Profiles {
		if after := profile.Rules.SilentAfter; after > 0 {
			shortest = min(cmp.Or(shortest, after), after)
		}
	}
	return shortest
}

func (w *silenceWatch) starting() bool { return w != nil && !w.started.Load() }

// IsUp is true only of the nodes that a profile with silentAfter selects.
func (w *silenceWatch) IsUp(name string) bool { return w.upNode(name) != nil }

func (w *silenceWatch) upNode(name string) *corev1.Node {
	s := w.planner.snapshot.Load()
	if s == nil {
		return nil
	}
	node := findNode(s.AllNodes, name)
	if node == nil || verdict.IsDown(node) || !slices.ContainsFunc(w.planner.Profiles, func(profile *Profile) bool {
		return profile.Rules.SilentAfter > 0 && profile.Scope.Nodes.Match(node.Labels)
	}) {
		return nil
	}
	return node
}

// SetSilent begins and ends the probing of a node.
func (w *silenceWatch) SetSilent(name string, overdue bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.probes[name]; old != nil {
		old.stop()
		delete(w.probes, name)
		w.changed(name)
	}
	if overdue {
		ctx, stop := context.WithCancel(w.planner.ctx)
		w.probes[name] = &probe{stop: stop}
		go w.keepProbing(ctx, name, w.probes[name])
	}
}

// keepProbing goes on, as a machine can fail after its kubelet, or come back before it.
func (w *silenceWatch) keepProbing(ctx context.Context, name string, p *probe) {
	var answering bool
	for ok := true; ok; ok = apicall.Sleep(ctx, probeInterval) {
		node := w.upNode(name)
		if node == nil {
			continue
		}
		alive := w.planner.Probe(ctx, node)
		for misses := 1; !alive && answering && misses < missesAfterAnswer; misses++ {
			alive = w.planner.Probe(ctx, node)
		}
		answering = alive
		w.mu.Lock()
		changed := p.unanswered == alive
		isNews := changed || alive && p.answeredAt.IsZero()
		if p.unanswered = !alive; alive {
			p.answeredAt = w.planner.Clock.Now()
		}
		w.mu.Unlock()
		if changed {
			w.changed(name)
		}
		if isNews && alive && ctx.Err() == nil {
			klog.FromContext(ctx).Info("The node's machine answers, so only its kubelet is away. Waiting for Kubernetes", "node", name)
		}
	}
}

func (w *silenceWatch) changed(name string) {
	w.planner.Changed(ClusterKey)
	w.planner.Changed(name)
}

// unanswered returns the nodes that are silent unless a brake is engaged.
func (w *silenceWatch) unanswered() sets.Set[string] {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	found := sets.New[string]()
	for name, p := range w.probes {
		if p.unanswered {
			found.Insert(name)
		}
	}
	return found
}

// silence returns nil unless a node's machine does not answer, and that Lease is the one that is overdue.
func (w *silenceWatch) silence(name string, lease *coordinationv1.Lease) *verdict.Silence {
	if w == nil || lease == nil {
		return nil
	}
	s := w.monitor.Silence(name)
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.probes[name]
	if s == nil || p == nil || !p.unanswered || !s.Lease.Spec.RenewTime.Equal(lease.Spec.RenewTime) {
		return nil
	}
	s.AnsweredAt = p.answeredAt
	return s
}
