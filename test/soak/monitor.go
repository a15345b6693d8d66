package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/stats"
)

const (
	loopback     = "127.0.0.1"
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
	*cluster.Process
	metrics rest.Interface
	samples map[gauge][]float64
	// monitored is how long a time the samples span.
	monitored time.Duration
}

// startProgram has it serve its metrics on loopback.
func (s *soak) startProgram(name string, args ...string) (*program, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return nil, err
	}
	certFile, certErr := s.WriteFile("tls.crt", certificate)
	keyFile, keyErr := s.WriteFile("tls.key", key)
	port, portErr := cluster.FreePort()
	if err := errors.Join(certErr, keyErr, portErr); err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(&rest.Config{
		Host: fmt.Sprintf("https://%s:%d", loopback, port), TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
	})
	if err != nil {
		return nil, err
	}
	process, err := s.Run(name, append(args, "--bind-address="+loopback, fmt.Sprint("--secure-port=", port),
		"--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile)...)
	if err != nil {
		return nil, err
	}
	return &program{Process: process, metrics: client.RESTClient(), samples: map[gauge][]float64{}}, nil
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
	page, err := p.metrics.Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return err
	}
	for _, g := range gauges {
		match := regexp.MustCompile(`\n` + g.metric + ` (\S+)`).FindSubmatch(page)
		if match == nil {
			return fmt.Errorf("%s is missing", g.metric)
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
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
