package descheduler

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// patience outlasts a webhook's default 10 s and, with the moment that Events
	// are given after it, is within 15 s.
	patience = 12 * time.Second
	// stall is how much longer than its slowest call a run may then go without progress.
	stall = 3 * time.Second
)

var errStalled = errors.New("the pass could not finish: the API server, or an admission webhook behind it, has stopped answering in time")

// watchdog ends a single run that is stuck, but not one that has much to do.
type watchdog struct {
	mu       sync.Mutex
	deadline time.Time
	slowest  time.Duration
}

func newWatchdog() *watchdog { return &watchdog{deadline: time.Now().Add(patience)} }

// feed records a call that has succeeded.
func (w *watchdog) feed(took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slowest = max(w.slowest, took)
	if extended := time.Now().Add(w.slowest + stall); extended.After(w.deadline) {
		w.deadline = extended
	}
}

func (w *watchdog) left() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Until(w.deadline)
}

// watch returns a context that ends when the run has stalled.
func (w *watchdog) watch(ctx context.Context) (context.Context, context.CancelFunc) {
	w.feed(0) // Filling DefaultEvictor's caches may have taken long.
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for left := w.left(); left > 0 && ctx.Err() == nil; left = w.left() {
			sleep(ctx, left)
		}
		cancel(errStalled)
	}()
	return ctx, func() { cancel(nil) }
}
