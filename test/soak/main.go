// Command soak fails and revives nodes at random under both of Lifeboat's
// programs, and now and then freezes the leading scheduler. It then judges all
// that they did against a record of the cluster.
//
// It imports none of Lifeboat's code, so that a mistake in the rules cannot also
// be in the checks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/results"
)

// shortestRun leaves time for every kind of work that the report insists on.
const shortestRun = 2 * time.Minute

type options struct {
	duration   time.Duration
	seed       uint64
	loosen     bool
	reportFile string
}

func main() {
	var o options
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "how long nodes go on failing")
	flag.Uint64Var(&o.seed, "seed", 1, "decides which node fails when, and how")
	flag.BoolVar(&o.loosen, "loosen", false, "run with forceRemove: All, no timers, no brake and larger quotas, to see the checks fail")
	flag.StringVar(&o.reportFile, "report", "", "a `file` to save the report in if the soak passes, such as docs/results/soak.txt")
	launch.Main("soak", func(ctx context.Context) error {
		if o.duration < shortestRun {
			return fmt.Errorf("--duration must be at least %v", shortestRun)
		}
		return launch.WithCluster(ctx, cluster.Options{}, o.run)
	})
}

func (o options) run(ctx context.Context, c *cluster.Cluster) error {
	origin := results.ReadOrigin(ctx)
	s := &soak{Cluster: c, options: o}
	if err := s.setUp(ctx); err != nil {
		return err
	}
	outages := planOutages(o.seed, o.duration)
	if err := s.endure(ctx, outages); err != nil {
		return err
	}
	// A cluster that does not recover is reported with the findings, which may tell why.
	recovery := s.waitRecovered(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r := report{options: o, outages: outages, findings: s.judge(), recovery: recovery, programs: []role{
		{"descheduler", s.descheduler}, {"leading scheduler", s.leader}, {"standby scheduler", s.standby},
	}}
	section := results.Section{Scenario: "soak", Origin: origin, Text: r.String()}
	fmt.Print(section)
	if err := r.check(); err != nil || o.reportFile == "" {
		return err
	}
	return section.Save(o.reportFile)
}

// soak is one run's cluster, programs and records.
type soak struct {
	*cluster.Cluster
	options

	started time.Time
	history *history
	proxy   *cluster.Proxy
	witness witness
	freezes []freeze
	// closedPort is the kubelet's port of a node whose machine answers.
	closedPort int

	descheduler, leader, standby *program
	// leaseHolder is the leader's name for itself.
	leaseHolder string
}

func (s *soak) setUp(ctx context.Context) (err error) {
	if s.history, err = recordHistory(ctx, s.Client); err != nil {
		return err
	}
	if s.closedPort, err = cluster.FreePort(); err != nil {
		return err
	}
	for i := range nodeCount {
		if _, err := s.AddNode(ctx, nodeName(i), nil, nil); err != nil {
			return err
		}
	}
	if err := errors.Join(s.addBurstNode(ctx), s.Apply(ctx, "manifests/crd")); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := s.prepareNamespace(ctx, w); err != nil {
			return err
		}
	}
	if err := errors.Join(s.startDescheduler(), s.startSchedulers(ctx)); err != nil {
		return err
	}
	for _, w := range workloads {
		if w.start == nil {
			continue
		}
		if err := w.start(ctx, s.Cluster, w); err != nil {
			return fmt.Errorf("starting %s: %w", w.name, err)
		}
	}
	if err := s.waitFullStrength(ctx); err != nil {
		return err
	}
	return s.createBacklogs(ctx)
}

// endure returns once the outages are over.
func (s *soak) endure(ctx context.Context, outages [][]outage) error {
	s.started = time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i, ofNode := range outages {
		group.Go(func() error { return s.inflict(ctx, s.Kubelet(nodeName(i)), ofNode) })
	}
	group.Go(func() error { return s.descheduler.monitor(ctx, s.duration) })
	group.Go(func() error {
		if err := s.freezeLeaders(ctx); err != nil {
			return err
		}
		// These two replicas live to the end. Slow freezes must not leave them too few readings.
		rest := max(s.duration-time.Since(s.started), s.duration/2)
		group.Go(func() error { return s.standby.monitor(ctx, rest) })
		return s.leader.monitor(ctx, rest)
	})
	return group.Wait()
}

func (s *soak) waitRecovered(ctx context.Context) error {
	if err := s.waitFullStrength(ctx); err != nil {
		return err
	}
	return s.waitNothingLeftOver(ctx)
}
