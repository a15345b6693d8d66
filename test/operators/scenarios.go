package main

import (
	"time"

	"lifeboat.dev/lifeboat/test/stats"
)

// podsPerWorkload is the same for all manifests. Each pod requests one CPU.
const podsPerWorkload = 2

// workload is a manifest, and the pod of it whose node dies.
type workload struct {
	name     string
	manifest string
	// victim is a label selector.
	victim string
	// replacements is how many new pods the operator makes for the one that is lost.
	replacements int
	// target is when all of them should be bound, with Lifeboat.
	target stats.Seconds
}

var (
	rayWorker = workload{name: "ray-worker", manifest: "ray-cluster.yaml", victim: "ray.io/node-type=worker", replacements: 1, target: 20}
	rayHead   = workload{name: "ray-head", manifest: "ray-cluster.yaml", victim: "ray.io/node-type=head", replacements: 1}
	jobSet    = workload{name: "jobset", manifest: "jobset.yaml", victim: "batch.kubernetes.io/job-completion-index=1", replacements: 2, target: 20}
	lwsWorker = workload{name: "leaderworkerset", manifest: "leaderworkerset.yaml", victim: "leaderworkerset.sigs.k8s.io/worker-index=1", replacements: 2, target: 20}
	// The Job controller waits 10 s before it replaces a failed pod.
	job = workload{name: "job", manifest: "kueue-job.yaml", victim: "batch.kubernetes.io/job-name=batch", replacements: 1, target: 25}
)

// arm says what looks after a workload's nodes.
type arm string

const (
	// lifeboatArm has fastRecovery with every operator named.
	lifeboatArm arm = "lifeboat"
	// defaultsArm has fastRecovery with its default workloads.
	defaultsArm   arm = "lifeboat-defaults"
	kubernetesArm arm = "kubernetes"
	// kueueArm has Kueue's failure recovery, which takes only pods with its annotation.
	kueueArm arm = "kueue"
)

func (a arm) hasLifeboat() bool { return a == lifeboatArm || a == defaultsArm }

type scenario struct {
	arm      arm
	workload workload
	// queued puts the workload under a Kueue quota that it fills, with a Job waiting behind it.
	queued bool
	// fastNamespace gives its namespace the label lifeboat.dev/recovery=fast.
	fastNamespace bool
	// spared says that no pod of the workload may be touched early.
	spared bool
}

// The slowest come first, as their nodes then die first.
var scenarios = []scenario{
	{arm: kubernetesArm, workload: rayWorker},
	{arm: kubernetesArm, workload: rayWorker, queued: true},
	{arm: kubernetesArm, workload: jobSet},
	{arm: kubernetesArm, workload: jobSet, queued: true},
	{arm: kubernetesArm, workload: lwsWorker},
	{arm: kubernetesArm, workload: lwsWorker, queued: true},
	{arm: kubernetesArm, workload: job},
	{arm: kubernetesArm, workload: job, queued: true},

	{arm: kueueArm, workload: rayWorker, queued: true},
	{arm: kueueArm, workload: jobSet, queued: true},
	{arm: kueueArm, workload: lwsWorker, queued: true},
	{arm: kueueArm, workload: job, queued: true},

	{arm: lifeboatArm, workload: rayWorker},
	{arm: lifeboatArm, workload: rayWorker, queued: true},
	{arm: lifeboatArm, workload: jobSet},
	{arm: lifeboatArm, workload: jobSet, queued: true},
	{arm: lifeboatArm, workload: lwsWorker},
	{arm: lifeboatArm, workload: lwsWorker, queued: true},
	{arm: lifeboatArm, workload: job},
	{arm: lifeboatArm, workload: job, queued: true},
	{arm: lifeboatArm, workload: rayHead, spared: true},

	// The first shows that the descheduler which spares the others is at work.
	{arm: defaultsArm, workload: rayWorker},
	{arm: defaultsArm, workload: jobSet, spared: true},
	{arm: defaultsArm, workload: lwsWorker, spared: true},
	{arm: defaultsArm, workload: lwsWorker, fastNamespace: true, spared: true},
}

func (s scenario) name() string {
	name := string(s.arm) + "/" + s.workload.name
	if s.queued {
		name += "-queued"
	}
	if s.fastNamespace {
		name += "-fast-namespace"
	}
	return name
}

func (s scenario) mustRecover() bool { return s.arm.hasLifeboat() && !s.spared }

// watchFor is how long the workload is watched after the death, given the flag --limit.
func (s scenario) watchFor(limit time.Duration) time.Duration {
	switch {
	case s.spared:
		// Kubernetes calls a node down 40 s after its death at the soonest, and evicts
		// 300 s after that. Its timestamps are cut to the second, so stop a little sooner.
		return min(limit, 335*time.Second)
	case s.mustRecover():
		// Kueue removes an annotated pod 90 s after its eviction, which must not count for Lifeboat.
		return min(limit, 90*time.Second)
	}
	return limit
}
