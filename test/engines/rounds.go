package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// recoveryGap is the time that one job's replacement has the machine to itself.
const recoveryGap = 25 * time.Second

// measure gives every death a new job, since Flink pauses for longer after each failure of the same one.
func measure(ctx context.Context, bed *testbed, chosen []scenario, o options) ([]result, error) {
	results := make([]result, len(chosen))
	for i, s := range chosen {
		results[i] = result{Scenario: s.name, Peer: s.peer, LimitSeconds: s.limit(o).Seconds(), Seed: o.seed, stuck: s.stuck, backlog: s.backlog}
	}
	random := rand.New(rand.NewPCG(o.seed, 0))
	for round := range max(o.repeats, o.slowRepeats) {
		playing := slices.DeleteFunc(slices.Clone(chosen), func(s scenario) bool { return round >= s.deaths(o) })
		trials, err := runRound(ctx, bed, playing, round, o, random)
		if err != nil {
			return nil, err
		}
		for i := range results {
			if at := position(playing, results[i]); at >= 0 {
				results[i].Trials = append(results[i].Trials, trials[at])
			}
		}
	}
	return results, nil
}

func (s scenario) deaths(o options) int {
	switch {
	case s.backlog == letIn:
		return 1
	case s.stuck:
		return o.slowRepeats
	default:
		return o.repeats
	}
}

func (s scenario) limit(o options) time.Duration {
	if s.backlog == letIn {
		return min(o.limit, controlLimit)
	}
	return o.limit
}

// runRound starts the jobs one by one, since a JVM's start takes a whole core,
// and then runs their trials side by side, since those mostly wait.
func runRound(ctx context.Context, bed *testbed, playing []scenario, round int, o options, random *rand.Rand) ([]trial, error) {
	jobs := make([]*job, len(playing))
	for i, s := range playing {
		var err error
		if jobs[i], err = bed.startJob(ctx, s, round); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	// A job that waited for its first checkpoint later would die just after it, and not at random.
	for _, j := range jobs {
		if _, err := j.engine.settle(ctx, j); err != nil {
			return nil, fmt.Errorf("%s: %w", j.name, err)
		}
	}
	trials := make([]trial, len(jobs))
	group, running := errgroup.WithContext(ctx)
	for i, delay := range stagger(playing) {
		// Every time-out counts from the last heartbeat, so a death may come at any point between two.
		j, death := jobs[i], time.Now().Add(delay+time.Duration(random.Int64N(int64(bed.Timers.LeaseRenewal))))
		group.Go(func() (err error) {
			if trials[i], err = j.runTrial(running, death, j.limit(o)); err != nil {
				return fmt.Errorf("%s: %w", j.name, err)
			}
			log.Printf("%s: Unknown %v, bound %v, running %v", j.name, trials[i].Unknown, trials[i].Bound, trials[i].Running)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var errs []error
	for _, j := range jobs {
		errs = append(errs, j.remove(ctx))
	}
	return trials, errors.Join(errs...)
}

// stagger returns how long to put off each scenario's death, so that the replacements start
// recoveryGap apart. A stuck job starts none, and dies at once.
func stagger(playing []scenario) []time.Duration {
	var order []int
	for i, s := range playing {
		if !s.stuck {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(playing[a].replacedAfter, playing[b].replacedAfter) })
	delays := make([]time.Duration, len(playing))
	var free time.Duration
	for _, i := range order {
		start := max(free, playing[i].replacedAfter)
		delays[i], free = start-playing[i].replacedAfter, start+recoveryGap
	}
	return delays
}
