package descheduler

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// patience, with the moment that Events are given after it, is within 15 s.
	patience = 10 * time.Second
	// stall is how long a run that has outlasted patience may go without progress.
	stall = 3 * time.Second
)

var errStalled = errors.New("the pass could not finish: the API server has stopped answering in time")

// watchdog ends a single run that is stuck, but not one that has much to do.
type watchdog struct {
	start time.Time
	// fed is when a call last succeeded, as the time since start.
	fed atomic.Int64
}

func newWatchdog() *watchdog { return &watchdog{start: time.Now()} }

func (w *watchdog) feed() { w.fed.Store(int64(time.Since(w.start))) }

// watch returns a context that ends when the run has stalled.
func (w *watchdog) watch(ctx context.Context) (context.Context, context.CancelFunc) {
	if time.Since(w.start) > patience-stall {
		w.feed() // Filling DefaultEvictor's caches took that long.
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			left := max(patience, time.Duration(w.fed.Load())+stall) - time.Since(w.start)
			if left <= 0 {
				cancel(errStalled)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(left):
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
