package apicall

import (
	"cmp"
	"context"
	"errors"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// answerGrace is how long a write that has been sent is still waited for at
	// shutdown, so that its outcome can be reported.
	answerGrace = 5 * time.Second
	// answerTimeout bounds the reading of an answer that has begun to arrive. It is
	// below the shortest Retry-After, so a client that retries by itself never gets to.
	answerTimeout = 900 * time.Millisecond
)

var errCheckExpired = errors.New("the check that allowed the request ran out before the request could be sent")

// Guard decides whether a write may be sent, and returns for how long that decision is valid.
type Guard func() (validFor time.Duration, err error)

// GuardedWrite asks the guard before every attempt, after the wait for the
// Limiter. Each attempt is sent while the guard's decision is valid, or not at all.
// An error from the guard ends the call. A conflict is retried too, as the guard reads again.
func (c Caller) GuardedWrite(ctx context.Context, guard Guard, call func(context.Context) error) (err error) {
	const conflicts = 5
	for range conflicts {
		if err = c.guardedWrite(ctx, guard, call); !apierrors.IsConflict(err) || Refused(err) {
			break
		}
	}
	return err
}

func (c Caller) guardedWrite(ctx context.Context, guard Guard, call func(context.Context) error) error {
	var denied error
	err := c.retry(ctx, func() error {
		validFor, err := guard()
		if denied = cmp.Or(ctx.Err(), err); denied != nil {
			return nil
		}
		request, cancel := sendWithin(ctx, validFor)
		defer cancel()
		err = c.attempt(request, writeTimeout, call)
		if errors.Is(err, context.Canceled) {
			return cmp.Or(ctx.Err(), context.Cause(request), err)
		}
		return err
	})
	return cmp.Or(denied, err)
}

// sendWithin returns a context for one request. It ends unless the request leaves
// within the limit and before ctx ends. This works with any client, and covers the
// client's own rate limiter, locks, connection set-up and retries.
func sendWithin(ctx context.Context, limit time.Duration) (context.Context, func()) {
	deadline := time.Now().Add(limit)
	extended, release := WithGrace(ctx, answerGrace)
	request, cancel := context.WithCancelCause(extended)

	var sent atomic.Bool
	cancelUnlessSent := func() {
		if !sent.Load() {
			cancel(errCheckExpired)
		}
	}
	timer, stop := time.AfterFunc(limit, cancelUnlessSent), context.AfterFunc(ctx, cancelUnlessSent)
	trace := &httptrace.ClientTrace{
		// A timer may fire late, and the client may be about to send the request again.
		GotConn: func(httptrace.GotConnInfo) {
			if sent.Load() || time.Now().After(deadline) {
				cancel(errCheckExpired)
			}
		},
		WroteHeaders:         func() { sent.Store(true) },
		GotFirstResponseByte: func() { time.AfterFunc(answerTimeout, func() { cancel(errCheckExpired) }) },
	}
	return httptrace.WithClientTrace(request, trace), func() {
		timer.Stop()
		stop()
		release()
	}
}
