// Command soak fails and revives nodes at random under both of Lifeboat's
// programs, and then judges all that they did against a record of the cluster.
//
// It imports none of Lifeboat's code, so that a mistake in the rules cannot also
// be in the checks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat.dev/lifeboat/test/cluster"
)

// shortestRun leaves time for every kind of work that the report insists on.
const shortestRun = 2 * time.Minute

type options struct {
	duration time.Duration
	seed     uint64
	loosen   bool
}

func main() {
	var o options
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "how long nodes go on failing")
	flag.Uint64Var(&o.seed, "seed", 1, "decides which node fails when, and how")
	flag.BoolVar(&o.loosen, "loosen", false, "run with forceRemove: All, no timers, no brake and larger quotas, to see the checks fail")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	if o.duration < shortestRun {
		return fmt.Errorf("--duration must be at least %v", shortestRun)
	}
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()
	// The record ends before the cluster does, so that its watches do not complain.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	s := &soak{Cluster: c, options: o}
	if err := s.setUp(ctx); err != nil {
		return err
	}
	outages := planOutages(o.seed, o.duration)
	if err := s.endure(ctx, outages); err != nil {
		return err
	}
	r := report{options: o, outages: outages, findings: s.judge(), programs: s.programs}
	return errors.Join(r.print(os.Stdout), r.check())
}

// soak is one run's cluster, programs and records.
type soak struct {
	*cluster.Cluster
	options

	started  time.Time
	history  *history
	proxy    *cluster.Proxy
	witness  witness
	programs []*program
}

func (s *soak) setUp(ctx context.Context) (err error) {
	if s.history, err = recordHistory(ctx, s.Client); err != nil {
		return err
	}
	for i := range nodeCount {
		if _, err := s.AddNode(ctx, nodeName(i), nil, nil); err != nil {
			return err
		}
	}
	if err := s.Apply(ctx, "manifests/crd"); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := s.prepareNamespace(ctx, w); err != nil {
			return err
		}
	}
	if err := errors.Join(s.startDescheduler(), s.startScheduler()); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := w.start(ctx, s.Cluster, w); err != nil {
			return fmt.Errorf("starting %s: %w", w.name, err)
		}
	}
	return s.waitFullStrength(ctx)
}

// endure returns once the outages are over and every workload has recovered.
func (s *soak) endure(ctx context.Context, outages [][]outage) error {
	s.started = time.Now()
	group, running := errgroup.WithContext(ctx)
	for i, ofNode := range outages {
		group.Go(func() error { return s.inflict(running, s.Kubelet(nodeName(i)), ofNode) })
	}
	for _, p := range s.programs {
		group.Go(func() error { return p.monitor(running, s.started.Add(s.duration)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.waitFullStrength(ctx)
}
