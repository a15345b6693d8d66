// Package judge gathers what the verdicts need, and asks for them. It only reads.
//
// A Planner makes plans from caches, and never blocks. A cache may be out of date,
// so whoever acts on a plan confirms each write with a Check, which reads live.
package judge

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/nodehealth"
)

// ClusterKey stands for the Snapshot wherever a node's name stands for its plan.
const ClusterKey = ""

const (
	// ResyncPeriod is the longest time between two plans of a node. DefaultEvictor's
	// answer can change with no sign, and the caches keep only what plans go on using.
	ResyncPeriod = 30 * time.Second
	cacheIdle    = 2 * ResyncPeriod
)

// Options say what a Planner plans, and from what.
type Options struct {
	Profiles []*Profile
	Live     Live
	// Source, if set, lists nodes and pods in place of Live.
	Source Source
	Clock  clock.PassiveClock

	// Watch keeps the caches current. Without it, each object is read once.
	Watch bool
	// Changed, if set, is called with a node's name or ClusterKey when something
	// that its last plan used has been read or has changed. It must not block.
	Changed func(key string)
	// AfterOutage says that the API server could not be reached just before the Planner started.
	AfterOutage bool
	// AllNodes also plans the nodes that no profile selects.
	AllNodes bool
	// TrustSilentTaint takes a node for silent by its taint. It is for showing what a running descheduler does.
	TrustSilentTaint bool
	// Probe reports whether a node's machine answers. It is nodehealth.Probe unless it is set.
	Probe func(context.Context, *corev1.Node) bool
}

// Planner makes plans. One goroutine at a time may call its methods; the Checks
// that it returns may be used from others.
type Planner struct {
	*reader
	caches   caches
	snapshot atomic.Pointer[Snapshot]
	silences *silenceWatch
	unheard  *unheardCounter
	// listFailed is set from a failure to list the nodes until they can be listed again.
	listFailed  bool
	outageEnded time.Time
	sweptAt     time.Time

	// readCount numbers the live reads, so that a Check can ask for one that began after its last write.
	readCount  atomic.Uint64
	liveBrakes recent[[]ProfileStatus]
	// namespaceListDenied is set under the RBAC of older charts.
	namespaceListDenied atomic.Bool
}

// NewPlanner returns a Planner that has read nothing yet. Its reads and watches end with ctx.
func NewPlanner(ctx context.Context, options Options) *Planner {
	if options.Source == nil {
		options.Source = options.Live
	}
	if options.Changed == nil {
		options.Changed = func(string) {}
	}
	if options.Probe == nil {
		options.Probe = nodehealth.Probe
	}
	r := &reader{Options: options, ctx: ctx}
	p := &Planner{reader: r, caches: newCaches(r), listFailed: options.AfterOutage}
	switch p.silences = watchSilence(p); {
	case p.silences != nil && options.AfterOutage:
		p.unheard = &unheardCounter{renewals: afterOutage(p.silences.monitor.Renewals, p.Clock.Now())}
	case p.silences != nil:
		p.unheard = &unheardCounter{renewals: p.silences.monitor.Renewals}
	}
	return p
}

// Forget ends the watches that only that node needed.
func (p *Planner) Forget(node string) {
	p.caches.release(func(queueKey string, _ time.Time) bool { return queueKey == node })
}

// RelistPods has a node's pods listed again for its next plan.
func (p *Planner) RelistPods(node string) { p.caches.pods.drop(key{Name: node}) }

// SuspectOutage has the nodes listed again, unless that was done just now. An API
// server that hangs leaves the watches open, and only a failed list counts as an
// outage. Any goroutine may call it.
func (p *Planner) SuspectOutage() {
	p.caches.nodes.endWatch(key{}, p.Clock.Now().Add(-brakeMaxAge))
}

// ExpectChange has the nodes listed again unless their watch soon shows that a node has been written to. Any goroutine may call it.
func (p *Planner) ExpectChange(before *corev1.Node) {
	const watchLag = 2 * time.Second
	time.AfterFunc(watchLag, func() {
		if s := p.snapshot.Load(); s != nil {
			if node := findNode(s.AllNodes, before.Name); node != nil && sameConditions(node, before) {
				p.caches.nodes.endWatch(key{}, p.Clock.Now().Add(-watchLag))
			}
		}
	})
}

// sweep ends the watches that no plan has used for a while.
func (p *Planner) sweep(now time.Time) {
	if p.Watch && now.Sub(p.sweptAt) >= ResyncPeriod {
		p.sweptAt = now
		p.caches.release(func(_ string, lastUsed time.Time) bool { return now.Sub(lastUsed) > cacheIdle })
	}
}
