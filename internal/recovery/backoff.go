package recovery

import (
	"context"
	"errors"
	"time"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/times"
)

const (
	maxFailureBackoff = time.Minute
	maxRefusalBackoff = 5 * time.Minute
)

// outcome is how the last task with a key ended. A single pass makes no second task for a key.
type outcome struct {
	err     error
	endedAt time.Time
	// failingSince is when the first of the tasks started that have failed in a row, or zero.
	failingSince time.Time
	// repeats counts the earlier tasks with that key.
	repeats int
	budgets string
}

// failed is not true of a refusal.
func (o *outcome) failed() bool {
	return o.err != nil && !errors.Is(o.err, errStale) && !isRefusal(o.err)
}

// retryAt is when the task is repeated if the plan still calls for it.
func (o *outcome) retryAt() time.Time {
	delay, limit := apicall.RetryDelay(o.err), maxFailureBackoff
	switch {
	case o.err == nil:
		delay = 5 * time.Second // The watch needs a moment to show the write.
	case errors.Is(o.err, errStale):
		delay = 500 * time.Millisecond
	case isRefusal(o.err):
		delay, limit = 5*time.Second, maxRefusalBackoff
	}
	return o.endedAt.Add(min(delay<<min(o.repeats, 10), limit))
}

func isRefusal(err error) bool {
	_, limited := judge.LimitReached(err)
	return limited || apicall.Refused(err)
}

// collectOutcomes moves the tasks that have ended from inFlight to outcomes.
func (c *controller) collectOutcomes(state *nodeState) {
	for uid, t := range state.inFlight {
		if !t.ended.Load() {
			continue
		}
		delete(state.inFlight, uid)
		o := state.outcomes[t.taskKey]
		if o == nil {
			o = &outcome{repeats: -1}
			state.outcomes[t.taskKey] = o
		}
		o.err, o.endedAt, o.repeats, o.budgets = t.err, c.now(), o.repeats+1, t.budgets
		if o.failed() {
			o.failingSince = times.MinNonZero(o.failingSince, t.startedAt)
		} else {
			o.failingSince = time.Time{}
		}
		if t.allowance != nil {
			c.evictionEnded(t)
		}
		// A single pass has no watch to show it what has become of a pod, and a watch may miss that.
		podRemains := t.pod != nil && (t.action == actionEvict || len(t.pod.Finalizers) > 0)
		unseen := t.err == nil && (podRemains && !c.longRunning() || o.repeats > 0)
		state.relistPods = state.relistPods || unseen
		if errors.Is(t.err, errStale) {
			// Either the cache or the live reads are behind.
			state.relistPods, state.batch = true, nil
		}
	}
}

// consider adds a task that the plan calls for to the due ones, unless it is in
// flight or backing off.
func (s *nodeSync) consider(t *task) {
	s.planned.Insert(t.taskKey)
	o, inFlight := s.state.outcomes[t.taskKey], s.state.inFlight[t.uid] != nil

	due := o == nil
	if o != nil {
		retryAt := o.retryAt()
		if isRefusal(o.err) {
			retryAt = s.refused(t, o)
		} else if o.failed() {
			s.failing.Insert(t.profile)
			s.reportDelay(s.node.Object.Name, t.profile, t.subject(s.node.Object), o.err, o.failingSince)
			t.timedOutBefore = errors.Is(o.err, context.DeadlineExceeded) || apicall.FailedWebhook(o.err) != ""
		}
		due = s.longRunning() && !s.node.Time.Before(retryAt)
		if !due {
			s.requeueAt(s.node.Object.Name, retryAt)
		}
	}
	if t.pod != nil && (due || o.err == nil) {
		s.duePods = append(s.duePods, t.pod)
	}
	if due && !inFlight {
		s.due = append(s.due, t)
	}
	s.firstAttempts = s.firstAttempts || inFlight && o == nil
}
