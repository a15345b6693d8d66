package apicall

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// answerGrace is how long a write that has been sent is still waited for at
// shutdown, so that its outcome can be reported.
const answerGrace = 5 * time.Second

var errCheckExpired = errors.New("the request could not be sent, or sent again, while the check that allowed it was valid")

// Guard decides whether a write may be sent, and returns for how long that decision is valid.
type Guard func() (validFor time.Duration, err error)

// GuardedWrite asks the guard before every attempt, after the wait for the
// Limiter. Each attempt is sent while the guard's decision is valid, or not at all.
// An error from the guard ends the call. After a conflict, or a check that ran
// out, the guard is asked again at once.
func (c Caller) GuardedWrite(ctx context.Context, guard Guard, call func(context.Context) error) (err error) {
	const rounds = 5
	for range rounds {
		err = c.guardedWrite(ctx, guard, call)
		if Refused(err) || !apierrors.IsConflict(err) && !errors.Is(err, errCheckExpired) {
			break
		}
	}
	return err
}

// WriteOnce makes one attempt, which is sent within the limit or not at all. It does not wait for the Limiter.
func (c Caller) WriteOnce(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	request, cancel := sendWithin(ctx, limit)
	defer cancel()
	return c.attempt(request, cmp.Or(c.WriteTimeout, writeTimeout), call)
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
		err = c.attempt(request, cmp.Or(c.WriteTimeout, writeTimeout), call)
		if Unanswered(err) && !Refused(err) && request.Err() != nil {
			denied = cmp.Or(ctx.Err(), context.Cause(request))
			return nil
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
		GotConn: func(info httptrace.GotConnInfo) {
			if !sent.Load() && time.Now().Before(deadline) {
				return
			}
			cancel(errCheckExpired)
			// Once it has a connection, HTTP/1 writes a request whatever its context says.
			if secure, ok := info.Conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
				_ = info.Conn.Close()
			}
		},
		WroteHeaders: func() { sent.Store(true) },
	}
	return httptrace.WithClientTrace(request, trace), func() {
		timer.Stop()
		stop()
		release()
	}
}
