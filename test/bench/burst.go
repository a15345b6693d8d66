package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	burstNodes = 200
	burstPods  = 2000
)

var capacityScheduling = []configv1.Plugin{{Name: "CapacityScheduling"}}

var burstSchedulers = []scheduler{
	{"Lifeboat", launch.Scheduler{}},
	{"kube-scheduler", launch.Scheduler{Peer: stockScheduler}},
	{"CapacityScheduling", launch.Scheduler{Peer: capacityScheduler, PeerPlugins: &configv1.Plugins{
		MultiPoint: configv1.PluginSet{Enabled: capacityScheduling},
		PostFilter: configv1.PluginSet{Enabled: capacityScheduling, Disabled: []configv1.Plugin{{Name: "*"}}},
	}}},
}

// burst is a queue of pods that exactly fills some quotas, one to a namespace.
type burst struct{ quotas int }

func (b burst) namespace(i int) string { return fmt.Sprint("team-", i%b.quotas) }

// measure takes a scheduler's CPU time from its start until it has bound every pod.
func (b burst) measure(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	if err := errors.Join(createNodes(ctx, c, burstNodes), b.createQuotas(ctx, c)); err != nil {
		return nil, err
	}
	leases, err := startRenewals(ctx, c, burstNodes, nodeName)
	if err != nil {
		return nil, err
	}
	var bound atomic.Int32
	if err := watchPods(ctx, c, metav1.NamespaceAll, onMatch(isBound, func(*corev1.Pod) { bound.Add(1) })); err != nil {
		return nil, err
	}
	var all []series
	for _, s := range burstSchedulers {
		all = append(all, series{Name: s.name, Ours: s.config.Peer == ""})
	}
	err = takeTurns(m.Rounds, len(all), func(i int) error {
		cpu, err := b.schedule(ctx, c, burstSchedulers[i], &bound)
		all[i].add(cpu.Seconds())
		return err
	})
	if err := errors.Join(err, leases.stop()); err != nil {
		return nil, err
	}
	return []figure{{
		Title: fmt.Sprintf("Scheduling %d pods on %d nodes, quotas: %d", burstPods, burstNodes, b.quotas), Unit: "CPU s", Series: all,
		Targets: []target{ratio(all[0], all[1], 1.1)},
	}}, nil
}

const quotaPair = `
---
apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata: {name: bench, namespace: %[1]s}
spec: {hard: {requests.cpu: "%[2]d", requests.memory: %[3]dGi}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: bench, namespace: %[1]s}
spec: {min: {cpu: "%[2]d", memory: %[3]dGi}, max: {cpu: "%[2]d", memory: %[3]dGi}}
`

func (b burst) createQuotas(ctx context.Context, c *cluster.Cluster) error {
	err := errors.Join(c.Apply(ctx, "manifests/crd"), c.Apply(ctx, ".cache/elasticquotas.yaml"),
		inParallel(ctx, b.quotas, func(ctx context.Context, i int) error { return c.CreateNamespace(ctx, b.namespace(i)) }))
	if err != nil {
		return err
	}
	var manifests []string
	for i := range b.quotas {
		pods := burstPods / b.quotas
		manifests = append(manifests, fmt.Sprintf(quotaPair, b.namespace(i), pods, 2*pods))
	}
	return c.ApplyYAML(ctx, strings.Join(manifests, ""))
}

func (b burst) createPod(ctx context.Context, c *cluster.Cluster, i int) (*corev1.Pod, error) {
	requests := cluster.WithRequests(map[corev1.ResourceName]string{corev1.ResourceCPU: "1", corev1.ResourceMemory: "2Gi"})
	pod := cluster.NewPod(b.namespace(i), "app", requests)
	// No name comes twice, or a watch that had to start again would miss a binding.
	pod.Name, pod.GenerateName = "", fmt.Sprintf("pod-%d-", i)
	return c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
}

func (b burst) schedule(ctx context.Context, c *cluster.Cluster, s scheduler, bound *atomic.Int32) (time.Duration, error) {
	err := inParallel(ctx, burstPods, func(ctx context.Context, i int) error {
		_, err := b.createPod(ctx, c, i)
		return err
	})
	if err != nil {
		return 0, err
	}
	bound.Store(0)
	process, err := s.start(c)
	if err != nil {
		return 0, err
	}
	defer process.Kill()
	if err := process.WaitUntil(ctx, "every pod to be bound", func(context.Context) (bool, error) { return bound.Load() == burstPods, nil }); err != nil {
		return 0, err
	}
	cpu := process.CPUTime()
	if s.config.Peer != stockScheduler {
		if err := b.checkFull(ctx, c, process); err != nil {
			return 0, err
		}
	}
	process.Kill()
	return cpu, inParallel(ctx, b.quotas, func(ctx context.Context, i int) error {
		return c.Client.CoreV1().Pods(b.namespace(i)).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{})
	})
}

// checkFull shows that the scheduler was really counting: it must refuse one pod more.
func (b burst) checkFull(ctx context.Context, c *cluster.Cluster, process *launch.Program) error {
	extra, err := b.createPod(ctx, c, burstPods)
	if err != nil {
		return err
	}
	return process.WaitUntil(ctx, "a pod over the quota to be refused", func(ctx context.Context) (bool, error) {
		pod, err := c.Client.CoreV1().Pods(extra.Namespace).Get(ctx, extra.Name, metav1.GetOptions{})
		return err == nil && cluster.RefusedForQuota(pod), err
	})
}
