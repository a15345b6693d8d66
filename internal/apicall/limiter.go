package apicall

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

// Priority orders the requests that wait in a Limiter. The lowest value goes first.
type Priority int64

const (
	// PriorityLiveCheck is for the reads that confirm a write. That write has already had its turn, and waits for them.
	PriorityLiveCheck Priority = iota - 1
	// PriorityShared is for a request that others may come to depend on. It is the default.
	PriorityShared
	// PriorityBackground requests give way to all others, for up to backgroundDelay.
	PriorityBackground Priority = math.MaxInt64 - 1
	// PriorityIdle requests are sent only while no other is waiting.
	PriorityIdle Priority = math.MaxInt64
)

const (
	// backgroundDelay also bounds how long the Events of finished work take to write at shutdown.
	backgroundDelay = 15 * time.Second

	// The limit on requests in flight keeps a burst from overloading the API server, and
	// leaves its requests in the queue, where later and more important ones can pass them.
	// It is what the rate limit lets through in inFlightWindow, and at least minInFlight.
	minInFlight    = 16
	inFlightWindow = 80 * time.Millisecond
	// slowRequest is when a request stops counting as in flight, so that requests that
	// hang do not block the others. Even then, half of the rate limit gets through.
	slowRequest = 150 * time.Millisecond
)

type priorityKey struct{}

// WithPriority gives a priority to the calls that are made with the returned context.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, priority)
}

// Limiter hands out a rate limiter's tokens by priority, and in order of arrival
// within a priority. A nil Limiter limits nothing.
type Limiter struct {
	tokens      flowcontrol.RateLimiter
	maxInFlight int

	mu          sync.Mutex
	waiting     []*waiter
	inFlight    int
	dispatching bool
	// serving is the priority, above PriorityShared, that was admitted last.
	serving Priority
}

type waiter struct {
	priority Priority
	// admitted receives the function that ends the request's time in flight.
	admitted chan func()
}

// NewLimiter returns a Limiter that takes its tokens from a client-go rate limiter.
func NewLimiter(tokens flowcontrol.RateLimiter) *Limiter {
	return &Limiter{tokens: tokens, maxInFlight: max(minInFlight, int(float64(tokens.QPS())*inFlightWindow.Seconds()))}
}

// wait blocks until one request may be sent. The caller calls done once that has been answered.
func (l *Limiter) wait(ctx context.Context) (done func(), err error) {
	if l == nil || ctx.Err() != nil {
		return func() {}, ctx.Err()
	}
	priority, _ := ctx.Value(priorityKey{}).(Priority)
	w := &waiter{admitted: make(chan func(), 1)}
	l.update(func() { l.insert(w, priority) })

	var overdue <-chan time.Time
	if priority == PriorityBackground {
		overdue = time.After(backgroundDelay)
	}
	for {
		select {
		case done := <-w.admitted:
			return done, nil
		case <-overdue:
			l.update(func() {
				if l.remove(w) {
					l.insert(w, PriorityShared)
				}
			})
		case <-ctx.Done():
			l.update(func() { l.remove(w) })
			return nil, ctx.Err()
		}
	}
}

// HasBacklog reports whether any request is waiting, apart from those that give way to all others.
func (l *Limiter) HasBacklog() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting) > 0 && l.waiting[0].priority < PriorityBackground
}

func (l *Limiter) insert(w *waiter, priority Priority) {
	w.priority = priority
	i := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].priority > priority })
	l.waiting = slices.Insert(l.waiting, i, w)
}

func (l *Limiter) remove(w *waiter) bool {
	i := slices.Index(l.waiting, w)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return i >= 0
}

// update makes a change under the lock, and starts dispatching if a request can then go.
func (l *Limiter) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	if !l.dispatching && l.canAdmit() {
		l.dispatching = true
		go l.dispatch()
	}
}

func (l *Limiter) canAdmit() bool {
	return len(l.waiting) > 0 && (l.inFlight < l.maxInFlight || l.waiting[0].priority == PriorityLiveCheck)
}

// dispatch chooses a request only once it has a token, so the choice is never out of date.
func (l *Limiter) dispatch() {
	for more := true; more; {
		l.tokens.Accept()
		l.mu.Lock()
		if l.canAdmit() {
			done := sync.OnceFunc(func() { l.update(func() { l.inFlight-- }) })
			time.AfterFunc(slowRequest, done)
			l.takeNext().admitted <- done
			l.inFlight++
		}
		more = l.canAdmit()
		l.dispatching = more
		l.mu.Unlock()
	}
}

// takeNext goes on with the priority that it is serving before it turns to a
// lower one. Those requests share a live check, which would run out if they were delayed.
func (l *Limiter) takeNext() *waiter {
	next := l.waiting[0]
	if next.priority > PriorityShared && next.priority < PriorityBackground {
		if i := slices.IndexFunc(l.waiting, func(w *waiter) bool { return w.priority == l.serving }); i >= 0 {
			next = l.waiting[i]
		}
		l.serving = next.priority
	}
	l.remove(next)
	return next
}
