package launch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

// WithCluster starts a cluster for use, and then stops it, which fails if a pod is left behind.
func WithCluster(ctx context.Context, options cluster.Options, use func(context.Context, *cluster.Cluster) error) error {
	return withCluster(ctx, options, use, func(c *cluster.Cluster) error { return c.Stop(ctx) })
}

// WithLargeCluster only closes the cluster, as deleting thousands of pods first would take minutes.
func WithLargeCluster(ctx context.Context, options cluster.Options, use func(context.Context, *cluster.Cluster) error) error {
	return withCluster(ctx, options, use, (*cluster.Cluster).Close)
}

func withCluster(ctx context.Context, options cluster.Options, use func(context.Context, *cluster.Cluster) error, end func(*cluster.Cluster) error) error {
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return err
	}
	// The watches end before the cluster does, so that they do not complain.
	ctx, cancel := context.WithCancel(ctx)
	err = use(ctx, c)
	cancel()
	return errors.Join(err, end(c))
}

// AddNodesEvenly adds the nodes PREFIX0, PREFIX1 and so on. A kubelet renews its Lease from
// the moment that it is added, so they come at even steps of one period between renewals.
func AddNodesEvenly(ctx context.Context, c *cluster.Cluster, prefix string, count int, labels map[string]string) error {
	start := time.Now()
	for i := range count {
		if err := cluster.SleepUntil(ctx, start.Add(c.Timers.LeaseRenewal*time.Duration(i)/time.Duration(count))); err != nil {
			return err
		}
		if _, err := c.AddNode(ctx, fmt.Sprint(prefix, i), labels, nil); err != nil {
			return err
		}
	}
	return nil
}
