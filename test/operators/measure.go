package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

// betweenDeaths keeps the trials from competing for the processor. It also
// spreads a scenario's deaths over the 10 s between a kubelet's renewals.
const betweenDeaths = 1300 * time.Millisecond

// measure runs all trials side by side.
func measure(ctx context.Context, bed *testbed, chosen []scenario, o options) ([]*trial, error) {
	var trials []*trial
	for round := range o.repeats {
		for _, s := range chosen {
			if round == 0 || s.mustRecover() {
				name := fmt.Sprint(strings.ReplaceAll(s.name(), "/", "-"), "-", round+1)
				trials = append(trials, &trial{bed: bed, scenario: s, name: name, limit: s.watchFor(o.limit)})
			}
		}
	}
	log.Printf("starting %d workloads", len(trials))
	for _, t := range trials {
		if err := t.start(ctx); err != nil {
			return nil, fmt.Errorf("starting %s: %w", t.name, err)
		}
	}
	for _, t := range trials {
		if err := t.prepare(ctx); err != nil {
			return nil, fmt.Errorf("preparing %s: %w", t.name, err)
		}
	}
	log.Print("asking for the forecasts")
	for _, t := range trials[:len(chosen)] {
		var err error
		if t.forecast, err = bed.simulate(ctx, t.scenario.arm, t.victim.Spec.NodeName); err != nil {
			return nil, err
		}
	}
	if err := bed.waitForGarbageCollector(ctx); err != nil {
		return nil, err
	}

	log.Print("killing a node under each workload")
	start := time.Now()
	errs := make([]error, len(trials))
	var running sync.WaitGroup
	for i, t := range trials {
		running.Go(func() {
			if errs[i] = cluster.SleepUntil(ctx, start.Add(time.Duration(i)*betweenDeaths)); errs[i] == nil {
				errs[i] = t.run(ctx)
			}
		})
	}
	running.Wait()
	return trials, errors.Join(errs...)
}
