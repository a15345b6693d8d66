//go:build linux

package main

import (
	"context"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// silentTaintKey is that of the streaming values.
const silentTaintKey = "status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent"

// withStreamingTestbed installs the chart with the streaming values, and waits until both deschedulers probe.
func withStreamingTestbed(ctx context.Context, logDir string, l layout, use func(*testbed) error) error {
	return withTestbed(ctx, logDir, l, []string{"--values", launch.StreamingValues}, func(b *testbed) error {
		if _, err := b.waitLeader(ctx); err != nil {
			return err
		}
		return use(b)
	})
}

// startWorkers starts a Deployment on each of these victims, which the streaming values take for Flink's standalone TaskManagers.
func (b *testbed) startWorkers(ctx context.Context, name string, victims ...string) (map[string]workload, error) {
	labels := cluster.WithLabels(map[string]string{"type": "flink-standalone-kubernetes", "component": "taskmanager"})
	workloads, err := b.startWorkloads(ctx, victims, kind{name: name, create: createDeployment, pod: []cluster.PodOption{labels}})
	workers := map[string]workload{}
	for victim, all := range workloads {
		workers[victim] = all[0]
	}
	return workers, err
}
