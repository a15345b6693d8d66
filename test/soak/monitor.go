package main

import (
	"context"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/stats"
)

const (
	samplePeriod = 2 * time.Second
	// allowedGrowth is from the second quarter of the readings to the last. The first is
	// left out, as caches and connection pools fill during it.
	allowedGrowth = 1.25
)

// gauge is a metric that must stay flat.
type gauge struct {
	label, metric string
	unit          float64
}

var gauges = []gauge{
	{"goroutines", "go_goroutines", 1},
	{"heap in use, MiB", "go_memstats_heap_inuse_bytes", 1 << 20},
	{"resident, MiB", "process_resident_memory_bytes", 1 << 20},
}

// program is one of Lifeboat's programs, with the readings of its gauges.
type program struct {
	*launch.Program
	samples map[gauge][]float64
	// monitored is how long a time the samples span.
	monitored time.Duration
}

// newProgram takes the results of starting a program that serves its metrics.
func (s *soak) newProgram(started *launch.Program, err error) (*program, error) {
	if err != nil {
		return nil, err
	}
	s.processesMu.Lock()
	defer s.processesMu.Unlock()
	s.processes = append(s.processes, started.Process)
	return &program{Program: started, samples: map[gauge][]float64{}}, nil
}

// monitor samples the gauges for some time, and fails if the program stops answering.
func (p *program) monitor(ctx context.Context, length time.Duration) error {
	p.monitored = length
	for next, end := time.Now(), time.Now().Add(length); next.Before(end); next = next.Add(samplePeriod) {
		if err := cluster.SleepUntil(ctx, next); err != nil {
			return err
		}
		if err := p.sample(ctx); err != nil {
			return fmt.Errorf("reading the metrics of %s: %w\n%s", p.Name(), err, p.Tail(20))
		}
	}
	return nil
}

func (p *program) sample(ctx context.Context) error {
	metrics, err := p.Metrics(ctx)
	if err != nil {
		return err
	}
	for _, g := range gauges {
		value, err := metrics.Gauge(g.metric)
		if err != nil {
			return err
		}
		p.samples[g] = append(p.samples[g], value/g.unit)
	}
	return nil
}

// quarters returns a gauge's median in each quarter of its readings. Single readings
// swing with the garbage collector and with the number of nodes that are down.
func (p *program) quarters(g gauge) (medians [4]float64) {
	samples := p.samples[g]
	for i := range medians {
		medians[i] = stats.SpreadOf(samples[i*len(samples)/4 : (i+1)*len(samples)/4]).Median
	}
	return medians
}

func (p *program) growth(g gauge) float64 {
	medians := p.quarters(g)
	return medians[3] / medians[1]
}
