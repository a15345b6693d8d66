package main

import (
	"context"
	"fmt"
	"path/filepath"

	"lifeboat.dev/lifeboat/test/cluster"
)

// Programs, by their path from the repository's root.
const (
	ourDescheduler    = "bin/lifeboat-descheduler"
	ourScheduler      = "bin/lifeboat-scheduler"
	stockDescheduler  = ".cache/bin/descheduler"
	stockScheduler    = ".cache/bin/kube-scheduler"
	capacityScheduler = ".cache/bin/capacity-scheduler"
)

// startProgram starts a program with one file of configuration, and no port unless args give one.
func startProgram(c *cluster.Cluster, program, configFlag, config string, args ...string) (*cluster.Process, error) {
	root, err := cluster.Root()
	if err != nil {
		return nil, err
	}
	path, err := c.WriteFile("config.yaml", []byte(config))
	if err != nil {
		return nil, err
	}
	return c.Exec(cluster.Command{Path: filepath.Join(root, program), Args: append([]string{configFlag, path, "--secure-port=0"}, args...), Dir: c.Dir})
}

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
func runPass(ctx context.Context, c *cluster.Cluster, program, policy, kubeconfig string) (*cluster.Process, error) {
	process, err := startProgram(c, program, "--policy-config-file", policy, "--kubeconfig", kubeconfig)
	if err != nil {
		return nil, err
	}
	code, err := process.Wait(ctx)
	if err == nil && code != 0 {
		err = fmt.Errorf("%s exited with %d:\n%s", process.Name(), code, process.Tail(20))
	}
	return process, err
}

// scheduler is a scheduler and the profile it runs. All take the default
// scheduler's name, so that the same pods serve for each.
type scheduler struct {
	name, program string
	// profile continues the profile in schedulerConfig.
	profile string
}

const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, %s}
leaderElection: {leaderElect: false}
profiles:
  - schedulerName: default-scheduler
    %s
`

// These are request limits for schedulerConfig.
const (
	defaultRate   = ""
	unlimitedRate = "qps: 5000, burst: 5000"
)

const ourProfile = "plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}"

func (s scheduler) start(c *cluster.Cluster) (*cluster.Process, error) {
	return startProgram(c, s.program, "--config", fmt.Sprintf(schedulerConfig, c.Kubeconfig, unlimitedRate, s.profile))
}
