package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/text"
)

// logAgainAfter is how often a failure that goes on is logged.
const logAgainAfter = 5 * time.Minute

// fail reports a failure. Only one that will not pass by itself is worth an Event.
func (c *controller) fail(subject events.Event, err error) {
	c.failures.add(c.ctx, err)
	if apicall.Persistent(err) {
		c.Events.Add(c.ctx, subject.CheckFailed(err))
	} else if apicall.Unanswered(err) {
		// An API server that hangs leaves the watches open, and only a failed list counts as an outage.
		c.planner.Cache.RelistNodes(brakeMaxAge)
	}
}

// noteLookup reports a lookup that has failed for a pod, or for the node if pod is nil.
func (s *nodeSync) noteLookup(view *judge.View, pod *corev1.Pod, err error) {
	if !errors.Is(err, cluster.ErrPending) {
		s.lookupFailed = true
		s.failing.Insert(view.Profile)
		s.fail(about(s.node.Object, pod), err)
	}
}

// failureLog logs each failure once in a while, and sums them up at the end of a pass.
type failureLog struct {
	clock clock.PassiveClock

	mu       sync.Mutex
	loggedAt map[string]time.Time
	first    string
	count    int
}

func newFailureLog(clock clock.PassiveClock) *failureLog {
	return &failureLog{clock: clock, loggedAt: map[string]time.Time{}}
}

func (l *failureLog) add(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return // The run is ending, and says why.
	}
	message, now := text.Clean(err.Error()), l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.loggedAt[message]) < logAgainAfter {
		return
	}
	maps.DeleteFunc(l.loggedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= logAgainAfter })
	l.loggedAt[message] = now
	if l.count++; l.count == 1 {
		l.first = message
	}
	klog.FromContext(ctx).Error(nil, "API request failed, will retry", "err", message)
}

func (l *failureLog) summary() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.count {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("the pass could not finish: %s", l.first)
	}
	return fmt.Errorf("the pass could not finish: %s (and %d more failures)", l.first, l.count-1)
}
