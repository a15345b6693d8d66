package cluster

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"lifeboat.dev/lifeboat/internal/times"
)

const (
	// sendMargin is the least time that a write is given to leave.
	sendMargin = 200 * time.Millisecond
	// lookupLimit is how old a lookup may get if it had not expired when the check began.
	// On a slow API server, the lookups would otherwise always expire while the node is read.
	lookupLimit = 10 * time.Second
	// failureLifetime lets those who waited for a read share its failure.
	failureLifetime = 500 * time.Millisecond
	// maxRounds leaves room for lookups that lead to others, and for several slow readings of the node.
	maxRounds = 16
)

var errTooSlow = errors.New("the API server is too slow for a live check that is under a second old")

// stage orders the reads of a check. What expires soonest is read last.
type stage int

const (
	stageLookups stage = iota
	stageShared
	stageNode
	stages
)

// round is what one call of a check's decision has asked for.
type round struct {
	// checkBegan is when the first round did.
	checkBegan, now time.Time
	// node is set once the decision has asked for it.
	node *nodeAndLease
	// validUntil is when the first of the readings expires.
	validUntil time.Time
	// outdated has the reads that must be made before the decision can be trusted.
	outdated [stages][]func()
	// lookupTooOld is set if a lookup has passed lookupLimit.
	lookupTooOld bool
	// err is the failure of a read that is not outdated.
	err error
}

// Confirm calls decide until everything that it asks the reader for is recent enough, and
// returns for how long that last decision is valid. It reads only between two calls, so
// nothing can have gone out of date unnoticed while another read was blocking.
//
// The earlier calls see old readings or ErrPending, and only show what has to be read.
// So decide must do no more than store its result.
func (r *LiveReader) Confirm(decide func()) (validFor time.Duration, err error) {
	clock := r.batch.live.clock
	began := clock.Now()
	for range maxRounds {
		r.round = round{checkBegan: began, now: clock.Now()}
		decide()
		if r.round.err != nil {
			return 0, r.round.err
		}
		if r.round.lookupTooOld {
			// Lookups that were read one after another would also expire one after another, for ever.
			r.nodeAfter, r.lookupsAfter = r.round.now, r.round.now
			continue
		}
		outdated := r.round.firstOutdated()
		if len(outdated) == 0 {
			return r.round.validUntil.Sub(clock.Now()), nil
		}
		var reads sync.WaitGroup
		for _, read := range outdated {
			reads.Go(read)
		}
		reads.Wait()
	}
	return 0, errTooSlow
}

func (r *round) firstOutdated() []func() {
	for _, reads := range r.outdated {
		if len(reads) > 0 {
			return reads
		}
	}
	return nil
}

// reading is the result of one live read.
type reading[T any] struct {
	value                   T
	err                     error
	began, arrived, expires time.Time
}

// recent is the last result of a live read, which is shared by all who need it.
type recent[T any] struct {
	flight singleflight.Group
	last   atomic.Pointer[reading[T]]
}

// need says which reading a check can use, and how to get a new one.
type need[T any] struct {
	stage stage
	// after is the earliest that the reading may have begun.
	after time.Time
	read  func() reading[T]
}

// get returns the last reading, and whether it is good enough. If not, the round will read again.
func (rec *recent[T]) get(r *LiveReader, n need[T]) (value T, current bool, err error) {
	last := rec.last.Load()
	var expires time.Time
	if last != nil && !last.began.Before(n.after) {
		expires = last.expires
	}
	extended := n.stage == stageLookups && expires.After(r.round.checkBegan)
	if extended {
		expires = last.arrived.Add(lookupLimit)
	}
	current = r.round.now.Add(sendMargin).Before(expires)
	r.round.lookupTooOld = r.round.lookupTooOld || extended && !current
	switch {
	case !current:
		r.round.outdated[n.stage] = append(r.round.outdated[n.stage], func() { rec.replace(r.batch, last, n) })
	case last.err != nil:
		r.round.err = last.err
	default:
		r.round.validUntil = times.MinNonZero(r.round.validUntil, expires)
	}
	if last == nil {
		return value, false, ErrPending
	}
	return last.value, current, last.err
}

// replace returns once there is another reading than old, which began late enough.
func (rec *recent[T]) replace(b *Batch, old *reading[T], n need[T]) {
	clock := b.live.clock
	for {
		last := rec.last.Load()
		tooEarly := last != nil && last.began.Before(n.after)
		if last != old && !tooEarly {
			return
		}
		if tooEarly {
			b.awaitWrites(last.began)
		}
		_, _, _ = rec.flight.Do("", func() (any, error) {
			if rec.last.Load() == last {
				next := n.read()
				next.arrived = clock.Now()
				if next.err != nil {
					next.expires = next.arrived.Add(failureLifetime)
				}
				rec.last.Store(&next)
			}
			return nil, nil
		})
	}
}

// recentByKey has a recent for each object.
type recentByKey[T any] struct {
	mu  sync.Mutex
	all map[key]*recent[T]
}

func (r *recentByKey[T]) of(namespace, name string) *recent[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.all == nil {
		r.all = map[key]*recent[T]{}
	}
	k := key{Namespace: namespace, Name: name}
	if r.all[k] == nil {
		r.all[k] = &recent[T]{}
	}
	return r.all[k]
}

// Shared is a live read that serves the checks of all nodes. The zero value has not been read yet.
type Shared[T any] struct{ recent recent[T] }

// Get is for use within Confirm. If there is no recent result, Confirm calls read, which also returns when its result expires.
func (s *Shared[T]) Get(r *LiveReader, read func() (T, time.Time, error)) (T, error) {
	value, _, err := s.recent.get(r, need[T]{stage: stageShared, read: func() (next reading[T]) {
		next.value, next.expires, next.err = read()
		return next
	}})
	return value, err
}
