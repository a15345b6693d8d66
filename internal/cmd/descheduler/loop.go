package descheduler

import (
	"context"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/host"
	"lifeboat.dev/lifeboat/internal/profiles"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
)

const (
	// breather lets a burst of changes end in one pass.
	breather = 25 * time.Millisecond
	// heartbeat is the longest time without a pass. An idle one makes no request.
	heartbeat = 30 * time.Second
	// reconnect keeps a watch that ends at once from making the loop spin.
	reconnect = 500 * time.Millisecond
)

// loop makes a pass whenever something has changed or falls due.
type loop struct {
	interval time.Duration
	dryRun   bool
	work     sync.WaitGroup
	// sooner says that next has moved.
	sooner chan struct{}

	mu        sync.Mutex
	next      time.Time
	nextReset time.Time
}

var (
	_ host.Loop     = (*loop)(nil)
	_ plan.Notifier = (*loop)(nil)
)

func newLoop(interval time.Duration, dryRun bool) *loop {
	return &loop{interval: interval, dryRun: dryRun, sooner: make(chan struct{}, 1), nextReset: time.Now().Add(interval)}
}

func (l *loop) Go(work func()) { l.work.Go(work) }
func (l *loop) Changed()       { l.WakeAt(time.Now()) }
func (l *loop) Interrupted()   { l.WakeAt(time.Now().Add(reconnect)) }

func (l *loop) WakeAt(t time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.Before(l.next) {
		l.next = t
		select {
		case l.sooner <- struct{}{}:
		default:
		}
	}
}

func (l *loop) NextReset() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.nextReset
}

// run returns when ctx has ended and all work has stopped.
func (l *loop) run(ctx context.Context, plugins *profiles.Profiles, source *plan.Watched) {
	defer l.work.Wait()
	l.work.Go(func() { l.resetLimits(ctx, plugins) })
	for l.awaitTurn(ctx) {
		if l.dryRun {
			plugins.ResetLimits() // Each pass pretends to evict the same pods.
		}
		if err := plugins.Run(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(nil, "The pass failed", "err", text.Clean(err.Error()))
			l.Interrupted()
		}
		source.Sweep()
		sleep(ctx, breather)
	}
}

// awaitTurn waits for the time of the next pass. Each pass asks anew for those after it.
func (l *loop) awaitTurn(ctx context.Context) bool {
	for ctx.Err() == nil {
		l.mu.Lock()
		wait := time.Until(l.next)
		if wait <= 0 {
			l.next = time.Now().Add(heartbeat)
		}
		l.mu.Unlock()
		if wait <= 0 {
			return true
		}
		select {
		case <-ctx.Done():
		case <-l.sooner:
		case <-time.After(wait):
		}
	}
	return false
}

// resetLimits runs beside the passes, as it may have to wait for a slow eviction.
func (l *loop) resetLimits(ctx context.Context, plugins *profiles.Profiles) {
	// Pods wait until NextReset, so the reset comes a little before it.
	lead := min(breather, l.interval/2)
	for sleep(ctx, time.Until(l.NextReset())-lead) {
		plugins.ResetLimits()
		l.mu.Lock()
		l.nextReset = time.Now().Add(l.interval + lead)
		l.mu.Unlock()
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
