package descheduler

import (
	"context"
	"sync"
	"time"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// stallMargin is how much longer than its slowest call a run may go without progress, once StallTimeout has passed.
const stallMargin = 3 * time.Second

// watchdog ends a single run that is stuck, but not one that has much to do.
type watchdog struct {
	mu       sync.Mutex
	deadline time.Time
	slowest  time.Duration
}

func newWatchdog() *watchdog { return &watchdog{deadline: time.Now().Add(apicall.StallTimeout)} }

// succeeded records a call that has succeeded.
func (w *watchdog) succeeded(took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slowest = max(w.slowest, took)
	if extended := time.Now().Add(w.slowest + stallMargin); extended.After(w.deadline) {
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
	w.succeeded(0) // Filling DefaultEvictor's caches may have taken long.
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for left := w.left(); left > 0 && ctx.Err() == nil; left = w.left() {
			apicall.Sleep(ctx, left)
		}
		cancel(apicall.ErrStalled)
	}()
	return ctx, func() { cancel(nil) }
}
