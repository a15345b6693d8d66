package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// requestsMetric is client-go's counter. It counts every attempt, and a watch once it is open.
const requestsMetric = "rest_client_requests_total"

// streamer is a long-running descheduler with the chart's streaming profiles.
// It gives those arguments beside the preset.
func streamer(beside ...string) (launch.Descheduler, error) {
	policy, err := launch.StreamingPolicy(beside...)
	return launch.Descheduler{Policy: policy, Interval: 5 * time.Minute, Serve: true}, err
}

func startStreamer(c *cluster.Cluster) (*launch.Program, error) {
	descheduler, err := streamer()
	if err != nil {
		return nil, err
	}
	return descheduler.Start(c)
}

// startLeader returns once the descheduler holds its Lease, so that the next replica will be a standby.
func startLeader(ctx context.Context, c *cluster.Cluster, descheduler launch.Descheduler) (*launch.Program, error) {
	leader, err := descheduler.Start(c)
	if err != nil {
		return nil, err
	}
	return leader, leader.WaitUntil(ctx, "a leader to be elected", func(ctx context.Context) (bool, error) {
		_, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, descheduler.LeaderLease, metav1.GetOptions{})
		return true, err
	})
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
