package judge

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// failureLifetime lets those who waited for a read share its failure.
const failureLifetime = 500 * time.Millisecond

// recent is one live read, shared by all who need it while it is fresh enough.
type recent[T any] struct {
	flight singleflight.Group
	last   atomic.Pointer[reading[T]]
}

type reading[T any] struct {
	value   T
	err     error
	number  uint64
	expires time.Time
}

// get returns a reading that began after readCount stood at after, and has not expired.
// If there is none, it calls read, which returns when its result expires.
func (r *recent[T]) get(p *Planner, after uint64, read func() (T, time.Time, error)) (T, error) {
	for !r.has(p, after) {
		_, _, _ = r.flight.Do("", func() (any, error) {
			if !r.has(p, after) {
				next := &reading[T]{number: p.readCount.Add(1)}
				if next.value, next.expires, next.err = read(); next.err != nil {
					next.expires = p.Clock.Now().Add(failureLifetime)
				}
				r.last.Store(next)
			}
			return nil, nil
		})
	}
	last := r.last.Load()
	return last.value, last.err
}

func (r *recent[T]) has(p *Planner, after uint64) bool {
	last := r.last.Load()
	return last != nil && last.number > after && p.Clock.Now().Before(last.expires)
}

// getFor is get for a result that is good for a fixed time after it has arrived.
func (r *recent[T]) getFor(p *Planner, after uint64, lifetime time.Duration, read func() (T, error)) (T, error) {
	return r.get(p, after, func() (T, time.Time, error) {
		value, err := read()
		return value, p.Clock.Now().Add(lifetime), err
	})
}

// recentByKey has a recent for each object.
type recentByKey[T any] struct {
	mu  sync.Mutex
	all map[key]*recent[T]
}

func (r *recentByKey[T]) of(k key) *recent[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.all == nil {
		r.all = map[key]*recent[T]{}
	}
	if r.all[k] == nil {
		r.all[k] = &recent[T]{}
	}
	return r.all[k]
}
