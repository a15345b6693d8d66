package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	leaseNodes = 5000
	// warmUpRounds are not counted, as the schedulers fill their caches in them.
	warmUpRounds = 2
)

var leaseSchedulers = []scheduler{
	{name: "silentAfter: 15s", program: ourScheduler, profile: ourProfile},
	{name: "silentAfter: 0", program: ourScheduler, profile: ourProfile + "\n    pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0}}]"},
}

// measureLeases runs two schedulers with nothing to schedule side by side, one of
// which watches Leases. A round is the time in which every node renews once.
func measureLeases(ctx context.Context, c *cluster.Cluster, rounds int) ([]figure, error) {
	if err := errors.Join(createNodes(ctx, c, leaseNodes), c.Apply(ctx, "manifests/crd")); err != nil {
		return nil, err
	}
	leases, err := startRenewals(ctx, c, leaseNodes)
	if err != nil {
		return nil, err
	}
	processes := make([]*cluster.Process, len(leaseSchedulers))
	all := make([]series, len(leaseSchedulers))
	for i, s := range leaseSchedulers {
		if processes[i], err = s.start(c); err != nil {
			return nil, err
		}
		all[i] = series{Name: s.name, Ours: i == 0}
	}
	var lengths series
	for n := range warmUpRounds + rounds {
		start := time.Now()
		millicores, err := leaseRound(ctx, processes, leases)
		if err != nil {
			return nil, errors.Join(err, leases.stop())
		}
		if n < warmUpRounds {
			continue
		}
		lengths.add(time.Since(start).Seconds())
		for i := range all {
			all[i].add(millicores[i])
		}
	}
	return []figure{{
		Title: fmt.Sprintf("Watching the Leases of %d nodes", leaseNodes), Unit: "millicores", Series: all,
		// This judges the measurement: did the API server keep up with the kubelets?
		Targets: []target{{Name: "longest round over the renewal period", Value: round(lengths.spread().Max/renewalPeriod.Seconds(), 4), Limit: 1.1}},
	}}, leases.stop()
}

// leaseRound lasts for a number of renewals and not for a time, so that an API
// server that falls behind cannot hide part of their cost.
func leaseRound(ctx context.Context, processes []*cluster.Process, leases *renewals) ([]float64, error) {
	before, first := make([]time.Duration, len(processes)), leases.count.Load()
	for i, process := range processes {
		before[i] = process.CPUTime()
	}
	err := cluster.Eventually(ctx, "every Lease to be renewed", func(context.Context) (bool, error) {
		return leases.count.Load() >= first+leaseNodes, nil
	})
	millicores := make([]float64, len(processes))
	for i, process := range processes {
		if process.Exited() {
			return nil, fmt.Errorf("%s has ended:\n%s", process.Name(), process.Tail(20))
		}
		millicores[i] = 1000 * (process.CPUTime() - before[i]).Seconds() / renewalPeriod.Seconds()
	}
	return millicores, err
}
