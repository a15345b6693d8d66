package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

// restPeriod is how long a scheduler must do nothing to count as finished. It
// is longer than a first back-off, and than a quota's status trails.
const restPeriod = 3 * time.Second

// meteredScheduler is Lifeboat's scheduler with its metrics served. It keeps its
// default request limit, for which a pod's binding competes with other writes.
type meteredScheduler struct {
	*cluster.Process
	port int
}

func startMeteredScheduler(c *cluster.Cluster) (*meteredScheduler, error) {
	port, err := cluster.FreePort()
	if err != nil {
		return nil, err
	}
	process, err := startProgram(c, ourScheduler, "--config", fmt.Sprintf(schedulerConfig, c.Kubeconfig, defaultRate, ourProfile),
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port), "--authorization-always-allow-paths=/metrics")
	return &meteredScheduler{Process: process, port: port}, err
}

// effort is what a scheduler has done since its start.
type effort struct{ writes, attempts float64 }

func (s *meteredScheduler) effort(ctx context.Context) (effort, error) {
	page, err := readMetrics(ctx, s.port)
	if err != nil {
		return effort{}, err
	}
	requests, requestsErr := page.requestsByMethod()
	attempts, attemptsErr := page.sumBy("scheduler_schedule_attempts_total", "result")
	return effort{writes: total(requests) - requests[http.MethodGet], attempts: total(attempts)}, errors.Join(requestsErr, attemptsErr)
}

// effortAtRest waits until the effort has stopped growing, and returns it.
func (s *meteredScheduler) effortAtRest(ctx context.Context) (effort, error) {
	var last effort
	err := s.await(ctx, "the scheduler to come to rest", func(ctx context.Context) (bool, error) {
		before, beforeErr := s.effort(ctx)
		sleepErr := cluster.SleepUntil(ctx, time.Now().Add(restPeriod))
		after, afterErr := s.effort(ctx)
		last = after
		return after == before, errors.Join(beforeErr, sleepErr, afterErr)
	})
	return last, err
}

// await allows for several writes to each of thousands of pods, at the default request limit.
func (s *meteredScheduler) await(ctx context.Context, what string, check func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	return s.WaitUntil(ctx, what, check)
}
