package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAStayingPodGoesWhenItsNamespaceOrItsBudgetChanges(t *testing.T) {
	w := newWorld(t, 2)
	optingIn := w.inNewNamespace()
	exclusive, guarded, staying := optingIn.statefulSet("db"), w.deployment("guarded"), w.statefulSet("db")
	w.budget("last-one", "guarded")
	w.killVictim()
	w.descheduler(w.policy(nil), longRunning)
	w.awaitEvent(exclusive.UID, "ForceRemovalHeld")
	w.awaitEvent(staying.UID, "ForceRemovalHeld")
	w.awaitEvent(guarded.UID, "EvictionBlocked")

	w.kubectl("annotate", "namespace", optingIn.namespace, forceRemove+"=true")
	w.awaitGone(exclusive)
	w.expectUntouched(guarded)

	// This lets the pod go whether or not Kubernetes has marked it unready.
	w.kubectl("patch", "pdb", "last-one", "--type=merge", "-p", `{"spec":{"minAvailable":0,"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`)
	w.awaitGone(guarded)
	w.expectKept(staying)
}

func TestOverlappingProfilesMakeEachWriteOnce(t *testing.T) {
	w := newWorld(t, 2)
	pods := make([]*corev1.Pod, 8)
	w.inParallel(len(pods), func(i int) { pods[i] = w.pod(fmt.Sprint("pod-", i)) })
	staying := w.pod("staying", singleWriter)
	w.killVictim()
	policy := w.policyText(nil)
	_, profile, _ := strings.Cut(policy, "profiles:\n")
	policy += strings.Replace(profile, "name: test", "name: second", 1)
	proxy, viaProxy := w.proxy(nil)

	process := w.descheduler(w.file("policy.yaml", policy), viaProxy, longRunning)
	w.awaitGone(pods...)
	w.awaitEvent(staying.UID, "ForceRemovalHeld")
	w.stop(process)

	for _, pod := range pods {
		writes := writesTo(proxy, pod)
		for name, match := range writesOfARemoval {
			if i := slices.IndexFunc(writes, match); i < 0 || slices.ContainsFunc(writes[i+1:], match) {
				t.Errorf("want one %s of pod %s, got %v", name, pod.Name, writes)
			}
		}
	}
	if writes := writesTo(proxy, staying); len(writes) != 1 {
		t.Errorf("want only one eviction of the pod that stays, got %v", writes)
	}
}
