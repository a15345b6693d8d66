package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	// restPeriod is how long a scheduler must do nothing to count as finished. It
	// is longer than a first back-off, and than a quota's status trails.
	restPeriod = 3 * time.Second
	// schedulerPatience allows for several writes to each of thousands of pods, at the default request limit.
	schedulerPatience = 10 * time.Minute
)

// effort is what a scheduler has done since its start.
type effort struct{ writes, attempts float64 }

func effortOf(ctx context.Context, scheduler *launch.Program) (effort, error) {
	metrics, err := scheduler.Metrics(ctx)
	if err != nil {
		return effort{}, err
	}
	requests, requestsErr := metrics.SumBy(requestsMetric, "method")
	attempts, attemptsErr := metrics.SumBy("scheduler_schedule_attempts_total", "result")
	return effort{writes: total(requests) - requests[http.MethodGet], attempts: total(attempts)}, errors.Join(requestsErr, attemptsErr)
}

// effortAtRest waits until the effort has stopped growing, and returns it.
func effortAtRest(ctx context.Context, scheduler *launch.Program) (effort, error) {
	var last effort
	err := scheduler.Await(ctx, schedulerPatience, "the scheduler to come to rest", func(ctx context.Context) (bool, error) {
		before, beforeErr := effortOf(ctx, scheduler)
		sleepErr := cluster.SleepUntil(ctx, time.Now().Add(restPeriod))
		after, afterErr := effortOf(ctx, scheduler)
		last = after
		return after == before, errors.Join(beforeErr, sleepErr, afterErr)
	})
	return last, err
}
