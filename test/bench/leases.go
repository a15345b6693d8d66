package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/stats"
)

const (
	leaseNodes = 5000
	// warmUpRounds are not counted, as the programs fill their caches in them.
	warmUpRounds = 2
	// proxiedRounds last twice silentAfter.
	proxiedRounds = 3
)

var leaseSchedulers = []scheduler{
	{"scheduler", launch.Scheduler{}},
	{"scheduler, silentAfter: 0", launch.Scheduler{SilentAfter: new(time.Duration)}},
}

// measureLeases runs a descheduler with the streaming profiles and two schedulers side by side,
// with nothing to do. One scheduler watches no Leases. A round is the time in which every node renews once.
func measureLeases(ctx context.Context, c *cluster.Cluster, m method) (figures []figure, err error) {
	nodes := layout{nodes: leaseNodes}.sizedFor(m).nodes
	if err := errors.Join(createNodes(ctx, c, nodes), c.Apply(ctx, "manifests/crd")); err != nil {
		return nil, err
	}
	leases, err := startRenewals(ctx, c, nodes)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, leases.stop()) }()
	cpu, err := measureWatchers(ctx, c, leases, m.Rounds)
	if err != nil {
		return nil, err
	}
	reads, err := measurePodReads(ctx, c, leases)
	return []figure{cpu, reads}, err
}

func measureWatchers(ctx context.Context, c *cluster.Cluster, leases *renewals, rounds int) (figure, error) {
	descheduler, err := startStreamer(c, c.Kubeconfig)
	if err != nil {
		return figure{}, err
	}
	defer descheduler.Kill()
	processes, all := []*launch.Program{descheduler}, []series{{Name: "descheduler", Ours: true}}
	for i, s := range leaseSchedulers {
		process, err := s.start(c)
		if err != nil {
			return figure{}, err
		}
		defer process.Kill()
		processes, all = append(processes, process), append(all, series{Name: s.name, Ours: i == 0})
	}
	var lengths series
	for n := range warmUpRounds + rounds {
		start := time.Now()
		millicores, err := leaseRound(ctx, processes, leases)
		if err != nil {
			return figure{}, err
		}
		if n < warmUpRounds {
			continue
		}
		lengths.add(time.Since(start).Seconds())
		for i := range all {
			all[i].add(millicores[i])
		}
	}
	return figure{
		Title: fmt.Sprintf("Watching the Leases of %d nodes", leases.nodes), Unit: "millicores", Series: all,
		Targets: []target{
			ratio(all[0], all[1], 1.1),
			// This judges the measurement: did the API server keep up with the kubelets?
			{Name: "longest round over the renewal period", Value: stats.Round(lengths.spread().Max/renewalPeriod.Seconds(), 4), Limit: 1.1},
		},
	}, nil
}

// measurePodReads runs another descheduler afterwards, as its proxy would compete for the CPU.
func measurePodReads(ctx context.Context, c *cluster.Cluster, leases *renewals) (figure, error) {
	proxy, err := c.StartProxy(c.Kubeconfig)
	if err != nil {
		return figure{}, err
	}
	defer proxy.Close()
	descheduler, err := startStreamer(c, proxy.Kubeconfig)
	if err != nil {
		return figure{}, err
	}
	defer descheduler.Kill()
	err = descheduler.WaitUntil(ctx, "the descheduler to watch the Leases", func(context.Context) (bool, error) {
		return slices.ContainsFunc(proxy.Requests(), func(r cluster.Request) bool {
			return r.Verb == "watch" && r.Resource == "leases" && r.ResponseBytes > 0
		}), nil
	})
	for n := 0; n < proxiedRounds && err == nil; n++ {
		_, err = leaseRound(ctx, []*launch.Program{descheduler}, leases)
	}
	reads := series{Name: "descheduler", Ours: true}
	reads.add(float64(len(slices.DeleteFunc(proxy.Requests(), func(r cluster.Request) bool { return r.Resource != "pods" }))))
	return figure{
		Title: fmt.Sprintf("Watching the Leases of %d nodes: reads of pods", leases.nodes), Unit: "requests", Series: []series{reads},
		Targets: []target{{Name: "since the process's start", Value: reads.spread().Max}},
	}, err
}

// leaseRound lasts for a number of renewals and not for a time, so that an API
// server that falls behind cannot hide part of their cost.
func leaseRound(ctx context.Context, processes []*launch.Program, leases *renewals) ([]float64, error) {
	before, first := make([]time.Duration, len(processes)), leases.count.Load()
	for i, process := range processes {
		before[i] = process.CPUTime()
	}
	err := cluster.Eventually(ctx, "every Lease to be renewed", func(context.Context) (bool, error) {
		return leases.count.Load() >= first+int64(leases.nodes), nil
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
