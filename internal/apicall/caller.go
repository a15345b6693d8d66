// Package apicall makes API calls that are rate-limited, bounded in time and
// retried, and tells the kinds of failure apart.
package apicall

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/text"
)

const (
	readTimeout = 3 * time.Second
	// writeTimeout leaves room for an admission webhook to use up its default 10 s.
	writeTimeout = 15 * time.Second

	attempts     = 3
	firstBackoff = 200 * time.Millisecond
	// retryWindow is how long after a call's start another attempt may begin.
	retryWindow = 4 * time.Second
)

// Caller makes API calls. The zero value is ready to use.
type Caller struct {
	// Limiter, if set, is waited for before an attempt's time-out starts. A
	// client's own limiter would spend that time-out in its queue.
	Limiter flowcontrol.RateLimiter
	// Succeeded, if set, is called after each attempt that succeeds.
	Succeeded func(took time.Duration)
	// ReadTimeout, if set, replaces the time-out of each attempt to read.
	ReadTimeout time.Duration
}

// Read makes a call that returns an object and changes nothing.
func Read[T any](ctx context.Context, c Caller, call func(context.Context) (T, error)) (T, error) {
	timeout := readTimeout
	if c.ReadTimeout > 0 {
		timeout = c.ReadTimeout
	}
	var result T
	err := c.do(ctx, timeout, func(ctx context.Context) (err error) {
		result, err = call(ctx)
		return err
	})
	return result, err
}

// Write makes a call that is safe to repeat.
func (c Caller) Write(ctx context.Context, call func(context.Context) error) error {
	return c.do(ctx, writeTimeout, call)
}

// Watch opens a watch that lasts until ctx ends. Only the opening is timed.
func (c Caller) Watch(ctx context.Context, open func(context.Context) (watch.Interface, error)) (watch.Interface, error) {
	return Read(ctx, c, func(attempt context.Context) (watch.Interface, error) {
		lifetime, cancel := context.WithCancel(ctx)
		defer context.AfterFunc(attempt, cancel)()
		return open(lifetime)
	})
}

func (c Caller) do(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	start, backoff := time.Now(), firstBackoff
	for attempt := 1; ; attempt++ {
		err := c.attempt(ctx, timeout, call)
		if !Transient(err) || attempt == attempts || time.Since(start) > retryWindow || ctx.Err() != nil {
			return err
		}
		klog.FromContext(ctx).Info("Retrying an API call", "err", text.Clean(err.Error()))
		select {
		case <-ctx.Done():
			return err
		case <-time.After(backoff):
			backoff *= 3
		}
	}
}

func (c Caller) attempt(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	if c.Limiter != nil {
		if err := c.Limiter.Wait(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	start := time.Now()
	err := call(ctx)
	if err == nil && c.Succeeded != nil {
		c.Succeeded(time.Since(start))
	}
	return err
}
