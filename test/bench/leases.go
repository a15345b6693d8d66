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
	// idleMillicores and idleMiB are the targets for each replica.
	idleMillicores, idleMiB = 150, 250
)

var leaseSchedulers = []scheduler{
	{"scheduler", launch.Scheduler{}},
	{"scheduler, silentAfter: 0", launch.Scheduler{SilentAfter: new(time.Duration)}},
}

// idleCluster has nodes whose Leases are renewed and whose machines answer, and no pods.
type idleCluster struct {
	*cluster.Cluster
	leases   *renewals
	machines machines
}

// measureLeases runs two replicas of the descheduler, with the streaming profiles, and two schedulers side by
// side, with nothing to do. One scheduler watches no Leases. A round is the time in which every node renews once.
//
// This process holds three files open for each node: its machine's port, and a connection from each replica.
func measureLeases(ctx context.Context, c *cluster.Cluster, m method) (figures []figure, err error) {
	nodes := readyNodes(layout{nodes: leaseNodes}.sizedFor(m).nodes)
	idle := idleCluster{Cluster: c}
	if idle.machines, err = createMachines(ctx, c, nodes); err != nil {
		return nil, err
	}
	if err := c.Apply(ctx, "manifests/crd"); err != nil {
		return nil, err
	}
	if idle.leases, err = startRenewals(ctx, c, len(nodes), nodeName); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, idle.leases.stop()) }()
	if figures, err = idle.measureReplicas(ctx, m.Rounds); err != nil {
		return nil, err
	}
	reads, err := idle.measurePodReads(ctx)
	return append(figures, reads), err
}

func (c idleCluster) title(what string) string {
	return fmt.Sprintf("Watching %d nodes: %s", len(c.machines), what)
}

// startReplicas returns the leader and the standby, once each has a connection to every machine.
func (c idleCluster) startReplicas(ctx context.Context, kubeconfig, lease string) ([]*launch.Program, error) {
	descheduler, err := streamer()
	if err != nil {
		return nil, err
	}
	descheduler.Kubeconfig, descheduler.LeaderLease = kubeconfig, lease
	leader, err := startLeader(ctx, c.Cluster, descheduler)
	if err != nil {
		return nil, err
	}
	standby, err := descheduler.Start(c.Cluster)
	if err != nil {
		return nil, err
	}
	return []*launch.Program{leader, standby}, c.machines.awaitConnections(ctx, leader, standby)
}

func (c idleCluster) measureReplicas(ctx context.Context, rounds int) ([]figure, error) {
	replicas, err := c.startReplicas(ctx, c.Kubeconfig, "direct")
	if err != nil {
		return nil, err
	}
	names := []series{{Name: "descheduler, leader", Ours: true}, {Name: "descheduler, standby", Ours: true}}
	cpu, err := c.measureCPU(ctx, replicas, names, rounds)
	if err != nil {
		return nil, err
	}
	if err := c.machines.checkConnections(len(replicas)); err != nil {
		return nil, fmt.Errorf("after the last round, %w", err)
	}
	ended := c.machines.traffic().Ended
	memory := figure{Title: c.title("peak memory"), Unit: "MiB"}
	for i, peak := range names {
		peak.add(float64(replicas[i].PeakRSS()) / (1 << 20))
		memory.Series = append(memory.Series, peak)
		memory.Targets = append(memory.Targets, target{Name: peak.Name, Value: peak.spread().Max, Limit: idleMiB})
		replicas[i].Kill()
	}
	// A machine counts a connection's bytes when it ends.
	err = cluster.Eventually(ctx, "the connections to end", func(context.Context) (bool, error) { return true, c.machines.checkConnections(0) })
	return []figure{
		cpu, memory,
		noneWanted(c.title("connections ended"), "connections", ended),
		noneWanted(c.title("data sent to the machines"), "bytes", int(c.machines.traffic().Bytes)),
	}, err
}

// noneWanted is the figure of something that the replicas should never do.
func noneWanted(title, unit string, count int) figure {
	return figure{
		Title: title, Unit: unit, Series: []series{{Name: "both replicas", Ours: true, Samples: []float64{float64(count)}}},
		Targets: []target{{Name: "since their start", Value: float64(count)}},
	}
}

func (c idleCluster) measureCPU(ctx context.Context, replicas []*launch.Program, names []series, rounds int) (figure, error) {
	processes, all := slices.Clone(replicas), slices.Clone(names)
	for i, s := range leaseSchedulers {
		process, err := s.start(c.Cluster)
		if err != nil {
			return figure{}, err
		}
		defer process.Kill()
		processes, all = append(processes, process), append(all, series{Name: s.name, Ours: i == 0})
	}
	var lengths series
	for n := range warmUpRounds + rounds {
		start := time.Now()
		millicores, err := leaseRound(ctx, processes, c.leases)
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
	f := figure{Title: c.title("processor"), Unit: "millicores", Series: all}
	for _, replica := range all[:len(replicas)] {
		f.Targets = append(f.Targets, target{Name: replica.Name, Value: replica.spread().Median, Limit: idleMillicores})
	}
	// This judges the measurement: did the API server keep up with the kubelets?
	f.Targets = append(f.Targets, target{Name: "longest round over the renewal period", Value: stats.Round(lengths.spread().Max/renewalPeriod.Seconds(), 4), Limit: 1.1})
	return f, nil
}

// measurePodReads runs two more replicas afterwards, as their proxy would compete for the CPU.
func (c idleCluster) measurePodReads(ctx context.Context) (figure, error) {
	proxy, err := c.StartProxy(c.Kubeconfig)
	if err != nil {
		return figure{}, err
	}
	replicas, err := c.startReplicas(ctx, proxy.Kubeconfig, "proxied")
	if err != nil {
		return figure{}, err
	}
	err = replicas[0].WaitUntil(ctx, "a watch of the Leases", func(context.Context) (bool, error) {
		return slices.ContainsFunc(proxy.Requests(), func(r cluster.Request) bool {
			return r.Verb == "watch" && r.Resource == "leases" && r.ResponseBytes > 0
		}), nil
	})
	for n := 0; n < proxiedRounds && err == nil; n++ {
		_, err = leaseRound(ctx, replicas, c.leases)
	}
	reads := slices.DeleteFunc(proxy.Requests(), func(r cluster.Request) bool { return r.Resource != "pods" })
	return noneWanted(c.title("reads of pods"), "requests", len(reads)), err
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
