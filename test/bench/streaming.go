package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// requestsMetric is client-go's counter. It counts every attempt, and a watch once it is open.
const requestsMetric = "rest_client_requests_total"

// startStreamer starts a long-running descheduler with the chart's streaming profiles.
// It leaves the named arguments out of every profile.
func startStreamer(c *cluster.Cluster, kubeconfig string, without ...string) (*launch.Program, error) {
	policy, err := launch.StreamingPolicy(without...)
	if err != nil {
		return nil, err
	}
	return launch.Descheduler{Policy: policy, Kubeconfig: kubeconfig, Interval: 5 * time.Minute, Serve: true}.Start(c)
}

// cost is what a descheduler has used since its start.
type cost struct {
	at       time.Time
	cpu      time.Duration
	peakRSS  int64
	logLines int
	requests float64
	// byMethod counts the requests by their HTTP method.
	byMethod map[string]float64
}

// costOf takes the requests from the process's own metrics, as a proxy would compete for the CPU.
func costOf(ctx context.Context, descheduler *launch.Program) (cost, error) {
	c := cost{at: time.Now(), cpu: descheduler.CPUTime(), peakRSS: descheduler.PeakRSS(), logLines: strings.Count(descheduler.Output(), "\n")}
	metrics, err := descheduler.Metrics(ctx)
	if err != nil {
		return c, fmt.Errorf("reading the descheduler's metrics: %w\n%s", err, descheduler.Tail(20))
	}
	c.byMethod, err = metrics.SumBy(requestsMetric, "method")
	c.requests = total(c.byMethod)
	return c, err
}

func total(sums map[string]float64) (all float64) {
	for _, sum := range sums {
		all += sum
	}
	return all
}
