package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	pollInterval = 50 * time.Millisecond
	// slowPollInterval is the longest pause of Await.
	slowPollInterval = 250 * time.Millisecond

	// defaultPatience bounds a wait whose context has no deadline, so that a
	// stuck test says what it waited for.
	defaultPatience = 2 * time.Minute
)

// Eventually polls until check returns true. An error from check is retried,
// and the last one is reported if time runs out: at the context's deadline, or
// without one after two minutes.
func Eventually(ctx context.Context, what string, check func(context.Context) (bool, error)) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultPatience)
		defer cancel()
	}
	var last error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		done, err := check(ctx)
		if ctx.Err() == nil {
			last = err
		}
		return done && err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, last))
	}
	return nil
}

// Await is [Eventually] for a check that asks the API server, where nothing is
// timed. It checks less often as the wait goes on, down to four times a second.
func Await(ctx context.Context, what string, check func(context.Context) (bool, error)) error {
	start := time.Now()
	next := start
	return Eventually(ctx, what, func(ctx context.Context) (bool, error) {
		if err := SleepUntil(ctx, next); err != nil {
			return false, err
		}
		next = time.Now().Add(min(time.Since(start)/2, slowPollInterval))
		return check(ctx)
	})
}

// SleepUntil returns at the given time, or with an error when the context ends.
// It paces measurements; a test waits on a condition instead.
func SleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(t)):
		return nil
	}
}
