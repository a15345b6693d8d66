package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/advice"
	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/internal/times"
)

const (
	// logAgainAfter is how often a failure that goes on is logged.
	logAgainAfter = 5 * time.Minute
	// reportDelayAfter is how long something that may pass by itself can hold up an action before it gets an Event.
	reportDelayAfter = 30 * time.Second
)

// fail logs a failure. One that will not pass by itself gets an Event at once.
func (c *controller) fail(subject events.Event, err error) {
	c.failures.add(c.ctx, err)
	if apicall.Persistent(err) {
		c.Events.Add(c.ctx, subject.CheckFailed(err))
	} else if apicall.Unanswered(err) {
		// An API server that hangs leaves the watches open, and only a failed list counts as an outage.
		c.planner.Cache.RelistNodes(brakeMaxAge)
	}
}

// reportDelay gives a failure that may pass by itself an Event, once it has gone on for long.
// A single pass does so at once, as the next attempt is left to the next pass. The profile may be nil.
func (c *controller) reportDelay(queueKey string, profile *judge.Profile, subject events.Event, err error, since time.Time) {
	if apicall.Persistent(err) {
		return
	}
	if reportAt := since.Add(reportDelayAfter); c.longRunning() && c.now().Before(reportAt) {
		c.requeueAt(queueKey, reportAt)
		return
	}
	c.emit(profile, delayedBy(subject, err, since, c.now()))
}

// delayedBy puts on the node what is no fault of one pod's. An Event for each pod would add to the API server's load.
func delayedBy(subject events.Event, err error, since, now time.Time) events.Event {
	if subject.Fallback != nil && (apierrors.IsTooManyRequests(err) || apicall.Unanswered(err)) {
		subject.Subject, subject.Fallback, subject.Owner = *subject.Fallback, nil, ""
	}
	return subject.Delayed(err.Error(), advice.ForFailure(err), since, now)
}

// reportSlowness says so if the node has long had reads or first attempts that have not ended.
func (s *nodeSync) reportSlowness() {
	if !s.node.Pending && !s.firstAttempts {
		s.state.busySince = time.Time{}
		return
	}
	s.state.busySince = times.MinNonZero(s.state.busySince, s.node.Time)
	if reportAt := s.state.busySince.Add(reportDelayAfter); s.node.Time.Before(reportAt) {
		s.requeueAt(s.node.Object.Name, reportAt)
		return
	}
	if s.Plan.API.Caller.Limiter.HasBacklog() {
		event := events.AboutSelf().HoldsUp(events.ActionRecover)
		s.emit(nil, event.Delayed("requests wait for the descheduler's own limit", advice.ForBacklog, s.node.Time, s.node.Time))
		return
	}
	event := about(s.node.Object, nil).HoldsUp(events.ActionRead)
	s.emit(nil, event.Delayed("the requests for this node's pods are slow", advice.ForAPIServer, s.state.busySince, s.node.Time))
}

// noteLookup reports a lookup that has failed for a pod, or for the node if pod is nil.
func (s *nodeSync) noteLookup(view *judge.View, pod *corev1.Pod, err error) {
	if errors.Is(err, cluster.ErrPending) {
		return
	}
	s.lookupFailed = true
	s.failing.Insert(view.Profile)
	if s.state.lookupsFailingSince.IsZero() {
		s.state.lookupsFailingSince = s.node.Time
	}
	subject := about(s.node.Object, pod).HoldsUp(events.ActionRead)
	s.fail(subject, err)
	s.reportDelay(s.node.Object.Name, view.Profile, subject, err, s.state.lookupsFailingSince)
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
	klog.FromContext(ctx).Error(nil, "API request failed, will retry", "err", message, "advice", advice.ForFailure(err))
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
