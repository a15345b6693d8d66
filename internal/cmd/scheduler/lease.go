package scheduler

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// releaseDelay lets the bindings that have been sent reach the standby's watch before the standby can lead.
const releaseDelay = 500 * time.Millisecond

var errLeaseLost = errors.New("this scheduler may have lost its Lease")

// trackedLock is a leader's lock that knows until when it is surely held. Leader
// election itself notices a loss only after a further renewDeadline, so a leader
// that was paused goes on binding pods into room that its successor has given away.
type trackedLock struct {
	resourcelock.Interface
	clock clock.Clock
	// validFor is shorter than the Lease's duration, for which a standby waits.
	validFor time.Duration

	mu sync.Mutex
	// renewedAt is when the last successful renewal was sent, or zero before the first.
	renewedAt time.Time
	// term is the Lease's count of transitions when this process acquired it.
	term     int
	released bool
}

// check returns an error if this process has led, and another may be leading now.
func (l *trackedLock) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewedAt.IsZero() {
		return nil
	}
	// The wall clock is asked too, as the monotonic one stands still while a machine is suspended.
	if now := l.clock.Now(); l.released || max(now.Sub(l.renewedAt), now.Round(0).Sub(l.renewedAt)) >= l.validFor {
		return errLeaseLost
	}
	return nil
}

func (l *trackedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(ctx, record, l.Interface.Create)
}

func (l *trackedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" {
		return l.renew(ctx, record, l.Interface.Update)
	}
	if err := l.check(); err != nil {
		return err // Leader election would release the Lease even if it is a successor's by now.
	}
	l.mu.Lock()
	l.released = true
	l.mu.Unlock()
	l.clock.Sleep(releaseDelay)
	return l.Interface.Update(ctx, record)
}

// renew refuses a second term, as what this process has queued and counted dates from before another's.
func (l *trackedLock) renew(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	l.mu.Lock()
	again := !l.renewedAt.IsZero() && record.LeaderTransitions != l.term
	l.mu.Unlock()
	if again {
		return errLeaseLost
	}
	sent := l.clock.Now()
	if err := write(ctx, record); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewedAt, l.term = sent, record.LeaderTransitions
	return nil
}
