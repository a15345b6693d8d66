package install_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	noDescheduler = "--set=descheduler.enabled=false"

	gpus = `
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpus}
spec:
  driver: gpu.example.com
  allNodes: true
  pool: {name: gpus, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}]
`
)

func on(node string) cluster.PodOption {
	return cluster.WithNodeSelector(map[string]string{corev1.LabelHostname: node})
}

func TestANodePoolKeepsTheSchedulersApart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addNodes(t, "shared")
	s.installChart(t, chartWithReleasedDefaults(t, "0.1.0"), noDescheduler, "--set=scheduler.replicas=1")
	s.waitPods(t, scheduler, 1) // Not on the pool, which comes next.
	_, err := s.AddNode(t.Context(), "pooled", map[string]string{"pool": "flink"}, nil)
	must(t, err)
	must(t, s.ApplyYAML(t.Context(), gpus))

	ours := cluster.WithScheduler(schedulerName)
	tolerant := cluster.WithToleration(corev1.Toleration{Key: "pool", Value: "flink", Effect: corev1.TaintEffectNoSchedule})

	t.Run("without a pool, both schedulers use both nodes", func(t *testing.T) {
		for _, node := range []string{"shared", "pooled"} {
			s.startPod(t, cluster.NewPod(tenant, "ours-on-"+node, ours, on(node)))
			s.startPod(t, cluster.NewPod(tenant, "theirs-on-"+node, on(node)))
		}
		s.waitCheckSays(t, "a device can go to two pods")
	})

	s.kubectl(t, "taint", "nodes", "--selector=pool=flink", "pool=flink:NoSchedule")
	s.helm(t, "upgrade", release, chart, "--reuse-values", "--set=scheduler.nodePool.pool=flink")
	s.waitRollout(t, scheduler, 1)

	t.Run("Lifeboat's scheduler keeps to the pool", func(t *testing.T) {
		if pod := s.startPod(t, cluster.NewPod(tenant, "ours", ours, tolerant, cluster.PreferNode("shared"))); pod.Spec.NodeName != "pooled" {
			t.Errorf("the pod is on %s", pod.Spec.NodeName)
		}
		s.waitRefused(t, cluster.NewPod(tenant, "ours-outside", ours, tolerant, on("shared")), "scheduler-enforced node affinity")
		s.waitCheckSays(t, "keeps to a node pool")
	})
	t.Run("the taint keeps kube-scheduler's pods off it", func(t *testing.T) {
		s.waitRefused(t, cluster.NewPod(tenant, "theirs-inside", on("pooled")), "untolerated taint")
	})
	s.runtime.checkNothingDenied(t)
}
