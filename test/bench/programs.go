package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// The peers, by their path from the repository's root.
const (
	stockDescheduler  = ".cache/bin/descheduler"
	stockScheduler    = ".cache/bin/kube-scheduler"
	stockKubectl      = ".cache/bin/kubectl"
	capacityScheduler = ".cache/bin/capacity-scheduler"
)

const policy = `
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: bench
    pluginConfig: [{name: %[1]s, args: {%[2]s}}]
    plugins: {deschedule: {enabled: [%[1]s]}}
`

func ourPolicy(args string) string { return fmt.Sprintf(policy, "RemovePodsFromNotReadyNodes", args) }

// runPass runs a descheduler once, and fails unless it succeeds.
func runPass(ctx context.Context, c *cluster.Cluster, descheduler launch.Descheduler) (*launch.Program, error) {
	program, err := descheduler.Start(c)
	if err != nil {
		return nil, err
	}
	_, err = program.Result(ctx)
	return program, err
}

// scheduler is a scheduler under the name that its series has.
type scheduler struct {
	name   string
	config launch.Scheduler
}

// start gives it the default scheduler's name, so that the same pods serve for each, and a request limit that it never reaches.
func (s scheduler) start(c *cluster.Cluster) (*launch.Program, error) {
	s.config.Name, s.config.RequestLimit = corev1.DefaultSchedulerName, 5000
	return s.config.Start(c)
}
