// Package leader keeps a replica that may have lost its Lease from sending anything.
//
// Leader election notices a loss only after a further renewDeadline. Until then a
// leader that was paused would go on evicting or binding pods beside its successor.
package leader

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// releaseDelay lets the writes that have been sent reach the standby's watches before the standby can lead.
const releaseDelay = 500 * time.Millisecond

// ErrLeaseLost is what a guarded connection fails with.
var ErrLeaseLost = errors.New("this replica may have lost the leader's Lease")

// Guard knows until when the Lease is surely held. It lets everything pass until the
// process has led, so it does nothing without leader election.
type Guard struct {
	clock clock.Clock

	mu sync.Mutex
	// validUntil is zero before the first renewal.
	validUntil time.Time
	// term is the Lease's count of transitions when this process acquired it.
	term     int
	released bool
}

// NewGuard returns a Guard for a process that has not led yet.
func NewGuard(clock clock.Clock) *Guard { return &Guard{clock: clock} }

// Dial is for a rest.Config. Give it to every client but that of leader election.
//
// The check is made on the connection, as the last thing before bytes leave: a pause
// can catch a hundred requests anywhere between the rate limiter and there.
func (g *Guard) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &guardedConn{Conn: conn, guard: g}, nil
}

// Track returns the lock to use for leader election. Each renewal is good for
// renewDeadline, which is shorter than the Lease's duration, for which a standby waits.
func (g *Guard) Track(lock resourcelock.Interface, renewDeadline time.Duration) resourcelock.Interface {
	return &trackedLock{Interface: lock, guard: g, renewDeadline: renewDeadline}
}

// check returns an error if this process has led, and another may be leading now.
func (g *Guard) check() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.validUntil.IsZero() {
		return nil
	}
	// The wall clock is asked too, as the monotonic one stands still while a machine is suspended.
	now := g.clock.Now()
	if g.released || !now.Before(g.validUntil) || !now.Round(0).Before(g.validUntil) {
		return ErrLeaseLost
	}
	return nil
}

type guardedConn struct {
	net.Conn
	guard *Guard
}

func (c *guardedConn) Write(data []byte) (int, error) {
	if err := c.guard.check(); err != nil {
		_ = c.Close()
		return 0, err
	}
	return c.Conn.Write(data)
}

// trackedLock tells a Guard of each renewal.
type trackedLock struct {
	resourcelock.Interface
	guard         *Guard
	renewDeadline time.Duration
}

func (l *trackedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(ctx, record, l.Interface.Create)
}

func (l *trackedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" {
		return l.renew(ctx, record, l.Interface.Update)
	}
	g := l.guard
	if err := g.check(); err != nil {
		return err // Leader election would release the Lease even if it is a successor's by now.
	}
	g.mu.Lock()
	g.released = true
	g.mu.Unlock()
	g.clock.Sleep(releaseDelay)
	return l.Interface.Update(ctx, record)
}

// renew refuses a second term, as what this process has queued and counted dates from before another's.
func (l *trackedLock) renew(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	g := l.guard
	g.mu.Lock()
	secondTerm := !g.validUntil.IsZero() && record.LeaderTransitions != g.term
	g.mu.Unlock()
	if secondTerm {
		return ErrLeaseLost
	}
	sent := g.clock.Now()
	if err := write(ctx, record); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.validUntil, g.term = sent.Add(l.renewDeadline), record.LeaderTransitions
	return nil
}
