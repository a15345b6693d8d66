// Command demo kills a node under four Flink-shaped jobs, and times their recovery:
// with no quota, and under a full one with no help, with Lifeboat's descheduler,
// and with its scheduler. It runs the real programs on a real control plane.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// limit is how long the demo waits for a job to recover.
const limit = 25 * time.Second

func main() {
	keep := flag.Bool("keep", false, "keep the cluster up until Ctrl-C, to try things with kubectl")
	launch.Main("demo", func(ctx context.Context) error {
		fmt.Println("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.")
		return launch.WithCluster(ctx, cluster.Options{}, func(ctx context.Context, c *cluster.Cluster) error {
			return (&demo{Cluster: c}).run(ctx, *keep)
		})
	})
}

func (d *demo) run(ctx context.Context, keep bool) error {
	defer d.timeline.stop()
	if err := d.setUp(ctx); err != nil {
		return err
	}
	if err := d.killNode(ctx); err != nil {
		return err
	}
	d.printResults()
	if err := d.check(); err != nil || !keep {
		return err
	}
	if err := d.printThingsToTry(); err != nil {
		return err
	}
	<-ctx.Done()
	fmt.Println("\nStopping the cluster.")
	return nil
}
