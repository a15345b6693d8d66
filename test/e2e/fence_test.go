package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestAFenceByHandOverridesBudgetsTolerationsAndTheEvictor(t *testing.T) {
	t.Parallel()
	for mode, flags := range modes {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t, 4)
			critical := func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = "system-cluster-critical" }
			pods := []*corev1.Pod{w.statefulSet("vm"), w.deployment("tolerant", tolerating(nil)), w.deployment("critical", critical)}
			w.budget("vm", "vm")
			_, err := w.Client.AppsV1().DaemonSets(w.namespace).Create(w.ctx, cluster.NewDaemonSet(w.namespace, "agent", cluster.WithNodeSelector(cluster.Zone(w.zone))), create)
			w.must(err)
			agent, outOfScope := boundTo(w.victim, w.running("agent", 4))[0], w.inNewNamespace().pod("other")
			w.killVictim()
			policy := w.policy(w.only(nil), "maxNoOfPodsToEvictTotal: 1")
			act := func() { w.expectExit(0, w.descheduler(policy)) }
			if flags != nil {
				act = func() {}
				w.descheduler(policy, flags...)
			}

			// The control: the cloud's word overrides none of them.
			w.taint(w.victim, corev1.Taint{Key: shutdownTaint})
			act()
			w.awaitEvent(pods[0].UID, "EvictionBlocked")
			w.expectUntouched(pods...)

			w.contains("fence", w.expectExit(0, w.cli("", "fence", w.victim.Name, "--yes", "--policy-config-file", policy)), "evicted and removed")
			act()
			w.awaitGone(pods...)
			w.running("vm", 1)
			w.awaitEvent(pods[0].UID, "RemovePodsFromNotReadyNodes")
			w.expectUntouched(agent, outOfScope)
		})
	}
}

func TestATaintWithNoTimeIsNoFenceOnceTheNodeHasBootedUnderIt(t *testing.T) {
	w := newWorld(t, 4)
	pod := w.statefulSet("db")
	w.killVictim()
	w.taint(w.victim, corev1.Taint{Key: shutdownTaint})
	w.contains("the status of a node that is off", w.status(nil), "EvictionDue", "0 of 3 nodes")

	w.victim.ReportNotReady()
	w.must(w.victim.WaitTaint(w.ctx, corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute))
	w.down((*cluster.Kubelet).CutOff, w.victim)
	w.pass(nil)
	w.expectHeld(pod, shutdownTaint+" is no fence")

	// This leaves the taints just as if kubectl had added the cloud's.
	w.kubectl("taint", "node", w.victim.Name, "other:NoSchedule")
	w.kubectl("taint", "node", w.victim.Name, "other-")
	w.pass(nil)
	w.expectKept(pod)

	// The same taint counts again once someone has added it anew.
	w.kubectl("taint", "node", w.victim.Name, shutdownTaint+"-")
	w.pass(nil)
	w.kubectl("taint", "node", w.victim.Name, shutdownTaint+":NoSchedule")
	w.pass(nil)
	w.expectGone(pod)
}

func TestTheCloudsTaintStaysAFenceAfterAGracefulShutdown(t *testing.T) {
	w := newPrivateWorld(t, cluster.Options{}, 4)
	pod := w.statefulSet("db")
	w.victim.ReportNotReady()
	w.must(w.victim.WaitTaint(w.ctx, corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute))
	// The node must not turn Unknown before the first pass, however long that takes.
	w.must(w.ControllerManager.Signal(syscall.SIGSTOP))
	w.victim.Kill()
	// The API server's times have whole seconds.
	w.must(cluster.SleepUntil(w.ctx, time.Now().Truncate(time.Second).Add(time.Second)))
	w.taint(w.victim, corev1.Taint{Key: shutdownTaint})
	w.pass(w.inNewNamespace().only(nil))

	w.must(w.ControllerManager.Signal(syscall.SIGCONT))
	w.must(w.victim.WaitDown(w.ctx))
	w.pass(args{"evictAfter": "1h", "forceRemoveAfter": "1h"})
	w.expectGone(pod)

	w.victim.Revive()
	w.must(w.victim.WaitReady(w.ctx, corev1.ConditionTrue))
	w.kubectl("taint", "node", w.victim.Name, shutdownTaint+"-")
	w.pass(nil)
	if annotations := w.kubectl("get", "node", w.victim.Name, "-o", "jsonpath={.metadata.annotations}"); strings.Contains(annotations, "lifeboat") {
		t.Errorf("the node still has %s", annotations)
	}
}

func TestStoppedNodesDoNotReleaseTheBrake(t *testing.T) {
	w := newWorld(t, 10)
	pod := w.pod("web")
	lost, stopped := w.nodes[:3], w.nodes[4:]
	for _, node := range append(lost[:3:3], stopped...) {
		node.Kill()
	}
	for _, node := range stopped {
		w.must(node.WaitTaint(w.ctx, corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule))
		w.taint(node, corev1.Taint{Key: shutdownTaint})
	}
	for _, node := range lost {
		w.must(node.WaitReady(w.ctx, corev1.ConditionUnknown))
	}
	w.terminate(pod)

	w.contains("status", w.status(nil), "ENGAGED", "3 of 4 nodes")
	w.pass(nil)
	w.expectKept(pod)

	w.pass(args{"maxNotReadyNodes": "75%"})
	w.expectGone(pod)
}

func TestNodesThatHaveLongBeenDownAreForgotten(t *testing.T) {
	w := newWorld(t, 8)
	pod := w.pod("web")
	for _, node := range w.nodes[4:] {
		node.Kill()
	}
	w.victim.Kill()
	for _, node := range w.nodes[4:] {
		w.must(node.WaitReady(w.ctx, corev1.ConditionUnknown))
		w.kubectl("patch", "node", node.Name, "--subresource=status", "-p",
			fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","lastTransitionTime":%q}]}}`, "2020-01-01T00:00:00Z"))
	}
	w.must(w.victim.WaitReady(w.ctx, corev1.ConditionUnknown))
	w.terminate(pod)

	w.pass(nil)
	w.expectKept(pod)

	w.pass(args{"forgetAfter": "24h"})
	w.expectGone(pod)
}
