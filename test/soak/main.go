// Command soak fails and revives nodes at random under both of Lifeboat's
// programs. It tries to cause false alarms with blips and firewalls, and now and
// then stops a leader. It then judges all that the programs did by the API
// server's own record: its audit log, which times each request by one clock, and
// the resource versions, which order all writes. Only the soak knows when each
// machine really answered, and it adds that to the record.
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
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corelisters "k8s.io/client-go/listers/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/results"
	"lifeboat.dev/lifeboat/test/stats"
)

// shortestRun leaves time for every kind of work that the report insists on.
const shortestRun = 2 * time.Minute

type options struct {
	duration   time.Duration
	seed       uint64
	loosen     bool
	load       int
	keep       bool
	reportFile string
}

func main() {
	var o options
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "how long nodes go on failing")
	flag.Uint64Var(&o.seed, "seed", 1, "decides which node fails when, and how")
	flag.BoolVar(&o.loosen, "loosen", false, "run with forceRemove: All, no timers, no brake and larger quotas, to see the checks fail")
	flag.StringVar(&o.reportFile, "report", "", "a `file` to save the report in if the soak passes, such as docs/results/soak.txt")
	flag.IntVar(&o.load, "load", 0, "how many busy loops to run beside the soak")
	flag.BoolVar(&o.keep, "keep", false, "keep the record even if the soak passes with nothing reported apart")
	kept := flag.String("judge", "", "judge the record that was kept in a `directory`, and start no cluster")
	launch.Main("soak", func(ctx context.Context) error {
		if *kept != "" {
			return judgeAgain(*kept)
		}
		if o.duration < shortestRun {
			return fmt.Errorf("--duration must be at least %v", shortestRun)
		}
		return o.run(ctx)
	})
}

func judgeAgain(dir string) error {
	r, err := readRecord(dir)
	if err != nil {
		return err
	}
	f := judge(r)
	fmt.Print(stats.Table(f.appendTables(nil)), f.listExcused())
	return f.check()
}

// run keeps the record unless there is nothing in it to look at.
func (o options) run(ctx context.Context) error {
	dir, err := newRecordDir()
	if err != nil {
		return err
	}
	log.Print("The record is written to ", dir)
	f, err := (&soak{options: o, dir: dir}).runAndReport(ctx)
	if err == nil && len(f.excused) == 0 && !o.keep {
		return os.RemoveAll(dir)
	}
	kept := fmt.Sprintf("the record and the programs' logs are in %s\nTo judge it again: go run ./test/soak --judge %[1]s", dir)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, kept)
	}
	fmt.Println("\nsoak:", kept)
	return nil
}

func newRecordDir() (string, error) {
	root, err := cluster.Root()
	if err != nil {
		return "", err
	}
	parent := filepath.Join(root, ".cache", "soak")
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, time.Now().Format("20060102-150405-"))
}

// soak is one run's cluster and programs.
type soak struct {
	*cluster.Cluster
	options

	// dir has the record.
	dir   string
	notes notes
	pods  corelisters.PodLister

	// spare is a machine that always answers. Nodes borrow its address.
	spare *cluster.Machine

	descheduler, standbyDescheduler *program
	deschedulerKubeconfig           string
	// standbyProbing is since when the standby descheduler has probed the machines.
	standbyProbing time.Time

	// leader and standby are the schedulers.
	leader, standby *program
	// processes are all whose logs go into the record.
	processes   []*cluster.Process
	processesMu sync.Mutex
	// leaseHolder is the leader's name for itself.
	leaseHolder string
}

func (s *soak) runAndReport(ctx context.Context) (*findings, error) {
	origin := results.ReadOrigin(ctx)
	flags, err := auditFlags(s.dir)
	if err != nil {
		return nil, err
	}
	r := report{options: s.options, outages: planOutages(s.seed, s.duration), network: planNetworkFaults(s.seed, s.duration)}
	err = launch.WithCluster(ctx, cluster.Options{APIServerFlags: flags}, func(ctx context.Context, c *cluster.Cluster) error {
		s.Cluster, s.processes = c, []*cluster.Process{c.APIServer(), c.ControllerManager}
		stopRecording, err := s.recordVersions(ctx)
		if err != nil {
			return err
		}
		err = s.play(ctx, &r)
		return errors.Join(err, ctx.Err(), stopRecording(), s.saveNotes())
	})
	if err != nil {
		return nil, errors.Join(err, r.recovery)
	}
	record, err := readRecord(s.dir)
	if err != nil {
		return nil, err
	}
	r.findings = judge(record)
	r.programs = []role{{"leading descheduler", s.descheduler}, {"standby descheduler", s.standbyDescheduler}, {"leading scheduler", s.leader}, {"standby scheduler", s.standby}}
	section := results.Section{Scenario: "soak", Origin: origin, Text: r.String()}
	fmt.Print(section, r.listExcused())
	if err := r.check(); err != nil || s.reportFile == "" {
		return r.findings, err
	}
	return r.findings, section.Save(s.reportFile)
}

// play notes in the report if the cluster does not recover, as the findings may tell why.
func (s *soak) play(ctx context.Context, r *report) error {
	if err := s.setUp(ctx); err != nil {
		return err
	}
	stopWitness := s.witness(ctx)
	defer stopWitness()
	defer s.noteMachines()
	if err := s.endure(ctx, r.outages, r.network); err != nil {
		return err
	}
	r.recovery = s.waitRecovered(ctx)
	return nil
}

func (s *soak) setUp(ctx context.Context) (err error) {
	s.watchPods(ctx)
	if s.spare, err = s.NewMachine(); err != nil {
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
	if err := errors.Join(s.startDeschedulers(ctx), s.startSchedulers(ctx)); err != nil {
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
	return errors.Join(s.createBacklogs(ctx), s.startLoad())
}

// endure returns once the outages are over.
func (s *soak) endure(ctx context.Context, outages [][]outage, network []outage) error {
	s.notes.Started = time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i, ofNode := range outages {
		group.Go(func() error { return s.inflict(ctx, s.Kubelet(nodeName(i)), ofNode) })
	}
	// The last replicas live to the end. Slow takeovers must not leave them too few readings.
	monitor := func(replicas ...*program) {
		rest := max(s.duration-time.Since(s.notes.Started), s.duration/2)
		for _, replica := range replicas {
			group.Go(func() error { return replica.monitor(ctx, rest) })
		}
	}
	group.Go(func() error { return s.disturbNetwork(ctx, network) })
	group.Go(func() error {
		if err := s.killDeschedulers(ctx); err != nil {
			return err
		}
		monitor(s.descheduler, s.standbyDescheduler)
		return s.pauseDescheduler(ctx)
	})
	group.Go(func() error {
		if err := s.freezeLeaders(ctx); err != nil {
			return err
		}
		monitor(s.leader, s.standby)
		return nil
	})
	return group.Wait()
}

func (s *soak) waitRecovered(ctx context.Context) error {
	if err := s.waitFullStrength(ctx); err != nil {
		return err
	}
	return s.waitNothingLeftOver(ctx)
}
