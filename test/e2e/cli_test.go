package e2e

import (
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const fencedTaint = "lifeboat.dev/fenced"

func TestFenceAsksRefusesAndIsUndone(t *testing.T) {
	w := newWorld(t, 4)
	pod := w.statefulSet("db")
	w.contains("fence", w.expectExit(1, w.cli("", "fence", w.victim.Name, "--yes")), "is Ready")
	w.contains("fence", w.expectExit(1, w.cli("", "fence", "no-such-node", "--yes")), "not found")
	w.killVictim()
	w.contains("completion", w.expectExit(0, w.start("kubectl-lifeboat", cluster.Command{Args: []string{"__complete", "--kubeconfig", w.Kubeconfig, "fence", ""}})), w.victim.Name)

	for _, answer := range []string{"n\n", ""} {
		w.contains("fence", w.expectExit(1, w.cli(answer, "fence", w.victim.Name)), "db-0", "evicted and removed", "StatefulSet", "not fenced")
	}
	if w.hasTaint(w.victim, fencedTaint) {
		t.Fatal("the node was fenced without a yes")
	}

	w.expectExit(0, w.cli("y\n", "fence", w.victim.Name))
	w.expectExit(0, w.cli("", "unfence", w.victim.Name))
	if w.hasTaint(w.victim, fencedTaint) || w.hasTaint(w.victim, corev1.TaintNodeOutOfService) || !w.hasTaint(w.victim, corev1.TaintNodeUnreachable) {
		t.Fatal("unfence should take off our two taints, and only those")
	}

	w.expectExit(0, w.cli("", "fence", w.victim.Name, "--yes"))
	if !w.hasTaint(w.victim, corev1.TaintNodeOutOfService) {
		t.Error("fence left out the out-of-service taint")
	}
	w.pass(args{"evictAfter": "1h", "forceRemoveAfter": "1h"})
	w.expectGone(pod)
	w.running("db", 1)

	w.victim.Revive()
	w.must(w.victim.WaitReady(w.ctx, corev1.ConditionTrue))
	w.pass(nil)
	if w.hasTaint(w.victim, fencedTaint) || w.hasTaint(w.victim, corev1.TaintNodeOutOfService) {
		t.Error("the fence is still up after the node's return")
	}
}

func TestStatusNamesAFullQuotaAndSaysWhatItMayNotRead(t *testing.T) {
	w := newWorld(t, 4)
	w.nativeQuota(corev1.ResourceRequestsCPU, "1")
	pod := w.deployment("web")
	w.killVictim()
	w.terminate(pod)
	w.contains("status", w.status(args{"forceRemoveAfter": "1h"}), "Policy: File", pod.Name, "Terminating", "WaitingToRemove", "remove in ", "ResourceQuota native is full")

	w.kubectl("create", "clusterrole", w.namespace, "--verb=list", "--resource=nodes")
	w.kubectl("create", "clusterrolebinding", w.namespace, "--clusterrole="+w.namespace, "--serviceaccount="+w.namespace+":tenant")
	w.kubectl("create", "role", "pods", "--verb=list", "--resource=pods")
	w.kubectl("create", "rolebinding", "pods", "--role=pods", "--serviceaccount="+w.namespace+":tenant")
	w.awaitAllowed("tenant", authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"})
	w.awaitAllowed("tenant", authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Namespace: w.namespace})
	tenant, err := w.ServiceAccountKubeconfig(w.ctx, w.namespace, "tenant")
	w.must(err)

	w.contains("a tenant's status", w.expectExit(0, w.cli("", "status", "--kubeconfig", tenant)),
		"the defaults", pod.Name, "LookupFailed", "This answer is partial", "leases.coordination.k8s.io", "ResourceQuotas are not shown")
	w.contains("fence", w.expectExit(1, w.cli("", "fence", w.victim.Name, "--yes", "--kubeconfig", tenant)), "forbidden")
}

func TestCheckFailsWhereLifeboatIsNotInstalled(t *testing.T) {
	w := newWorld(t, 0)
	w.contains("check", w.expectExit(1, w.cli("", "check")), "is supported", "install the chart")
}
