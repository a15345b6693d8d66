package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat.dev/lifeboat/test/cluster"
)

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

// runRound starts all jobs before any node dies, and does so one by one, since a JVM's start takes a whole core.
// What a trial waits for after its recovery takes no CPU, and so passes while other jobs recover.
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
	watching, stop := context.WithCancel(ctx)
	defer stop()
	losses, err := killNodes(watching, jobs, o, random)
	if err != nil {
		return nil, err
	}
	trials := make([]trial, len(jobs))
	for i, j := range jobs {
		if trials[i], err = j.finishTrial(ctx, losses[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", j.name, err)
		}
		log.Printf("%s: Unknown %v, bound %v, running %v", j.name, trials[i].Unknown, trials[i].Bound, trials[i].Running)
	}
	var errs []error
	for _, j := range jobs {
		errs = append(errs, j.remove(ctx))
	}
	return trials, errors.Join(errs...)
}

// killNodes kills a node of each job, and returns when all have recovered or reached their limit.
func killNodes(ctx context.Context, jobs []*job, o options, random *rand.Rand) ([]loss, error) {
	losses := make([]loss, len(jobs))
	for _, turn := range turns(jobs) {
		var group errgroup.Group
		for _, i := range turn {
			// Every time-out counts from the last sign of life, so a death may come at any point between two.
			// Neither a kubelet's nor an engine's are further apart than this.
			j, at := jobs[i], time.Now().Add(time.Duration(random.Int64N(int64(cluster.KubernetesTimers.LeaseRenewal))))
			group.Go(func() (err error) {
				if losses[i], err = j.loseNode(ctx, at, j.limit(o)); err != nil {
					return fmt.Errorf("%s: %w", j.name, err)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
	return losses, nil
}

// turns says, by index, which jobs lose a node together, and in what order. Each job recovers alone, so that
// no other JVM's start is in its time. Only the stuck jobs share a turn, as they wait for minutes.
// Those that will wait for their node to turn Unknown go first.
func turns(jobs []*job) [][]int {
	var first, next [][]int
	var stuck []int
	for i, j := range jobs {
		switch {
		case j.stuck:
			stuck = append(stuck, i)
		case j.untilUnknown:
			first = append(first, []int{i})
		default:
			next = append(next, []int{i})
		}
	}
	return slices.Concat(first, next, [][]int{stuck})
}
