package leader

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
)

// fakeLock counts its writes, each of which takes that long and ends with err.
type fakeLock struct {
	resourcelock.Interface
	clock  *clocktesting.FakeClock
	takes  time.Duration
	err    error
	writes int
}

func (l *fakeLock) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	l.writes++
	l.clock.Step(l.takes)
	return l.err
}

var (
	held     = resourcelock.LeaderElectionRecord{HolderIdentity: "us", LeaderTransitions: 3}
	regained = resourcelock.LeaderElectionRecord{HolderIdentity: "us", LeaderTransitions: 5}
	released = resourcelock.LeaderElectionRecord{LeaderTransitions: 3}
)

func TestAReplicaSendsOnlyWhileItsLeaseIsSurelyHeld(t *testing.T) {
	type step struct {
		after, takes time.Duration
		record       resourcelock.LeaderElectionRecord
		err          error
	}
	for name, tc := range map[string]struct {
		steps   []step
		then    time.Duration
		writes  int
		maySend bool
	}{
		"a standby may send":                           {nil, time.Hour, 0, true},
		"a leader may send":                            {[]step{{record: held}}, 9 * time.Second, 1, true},
		"a leader that was paused may not":             {[]step{{record: held}}, 10 * time.Second, 1, false},
		"a renewal counts from when it was sent":       {[]step{{record: held, takes: 6 * time.Second}}, 4 * time.Second, 1, false},
		"a renewal that failed does not count":         {[]step{{record: held}, {after: 9 * time.Second, record: held, err: errors.New("conflict")}}, time.Second, 2, false},
		"a late renewal shows that nobody took over":   {[]step{{record: held}, {after: time.Minute, record: held}}, 0, 2, true},
		"the Lease is not taken back from a successor": {[]step{{record: held}, {after: time.Minute, record: regained}}, 0, 1, false},
		"nothing is sent after a release":              {[]step{{record: held}, {record: released}}, 0, 2, false},
		"a Lease that may be lost is not released":     {[]step{{record: held}, {after: time.Minute, record: released}}, 0, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			fake := &fakeLock{clock: clocktesting.NewFakeClock(time.Unix(2e9, 0))}
			guard := NewGuard(fake.clock)
			lock := guard.Track(fake, 10*time.Second)
			for _, s := range tc.steps {
				fake.clock.Step(s.after)
				fake.takes, fake.err = s.takes, s.err
				_ = lock.Update(t.Context(), s.record)
			}
			fake.clock.Step(tc.then)

			ours, theirs := net.Pipe()
			go func() { _, _ = theirs.Read(make([]byte, 1)) }()
			defer func() { _ = theirs.Close() }()
			_, err := (&guardedConn{Conn: ours, guard: guard}).Write([]byte{0})

			if sent := err == nil; sent != tc.maySend || fake.writes != tc.writes {
				t.Errorf("sent: %t, after %d writes to the Lease; want %t, after %d", sent, fake.writes, tc.maySend, tc.writes)
			}
		})
	}
}
