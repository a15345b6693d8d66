package apicall

import (
	"context"
	"errors"
	"time"
)

// StallTimeout is how long a single run waits for an answer. It outlasts a webhook's
// default 10 s, and with the grace period after it, a stalled run ends within 15 s.
const StallTimeout = 12 * time.Second

// ErrStalled is the cause with which a context ends when the API server has stopped answering.
var ErrStalled = errors.New("the pass could not finish: the API server, or an admission webhook behind it, has stopped answering in time")

// WithGrace returns a context that ends a grace period after ctx does. After
// ErrStalled there is little to wait for, and the grace period is a second.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrStalled) {
			grace = time.Second
		}
		Sleep(extended, grace)
		cancel()
	})
	return extended, func() {
		stop()
		cancel()
	}
}

// Sleep waits for that long, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	// Under synctest and the race detector, selects on timers that have already run out can crash the runtime.
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
