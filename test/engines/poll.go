package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// pollInterval is the resolution of "all tasks run". Asking a JVM more often
	// would slow down the start that is being timed.
	pollInterval = 250 * time.Millisecond
	// startLimit bounds the waits that are not measured.
	startLimit = 5 * time.Minute
)

// poll retries check until it succeeds, the master ends, or time runs out.
func (j *job) poll(ctx context.Context, what string, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, startLimit)
		defer cancel()
	}
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, errors.Join(ctx.Err(), err))
		case <-j.master.Done():
			return fmt.Errorf("waiting for %s: the master exited:\n%s", what, j.master.Tail(20))
		case <-time.After(pollInterval):
		}
	}
}
