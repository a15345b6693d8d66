package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/test/cluster"
)

// awaitSettled waits until that many of the namespace's pods are bound, and all others say that they wait for quota.
func (w *world) awaitSettled(bound int) {
	w.Helper()
	w.eventually(fmt.Sprintf("%d pods to be bound, and the others to wait for quota", bound), func() bool {
		pods := w.pods()
		unbound := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
		if len(pods)-len(unbound) > bound {
			w.Fatalf("%d pods are bound, want %d", len(pods)-len(unbound), bound)
		}
		return len(pods)-len(unbound) == bound &&
			!slices.ContainsFunc(unbound, func(pod corev1.Pod) bool {
				return cluster.ScheduledCondition(&pod).Reason != v1alpha1.PodReasonWaitingForQuota
			})
	})
}

// writesAbout are the requests that would change the namespace's pods or tell of them, bindings apart.
func (w *world) writesAbout(proxy *cluster.Proxy) []cluster.Request {
	return slices.DeleteFunc(proxy.Requests(), func(r cluster.Request) bool {
		return !r.IsWrite() || r.Namespace != w.namespace || r.Resource == "schedulingquotas" || r.Subresource == "binding" ||
			strings.Contains(string(r.Body), "Successfully assigned")
	})
}

func (w *world) expectNeverUnschedulable(proxy *cluster.Proxy) {
	w.Helper()
	for _, r := range w.writesAbout(proxy) {
		if r.Resource == "pods" && strings.Contains(string(r.Body), corev1.PodReasonUnschedulable) {
			w.Fatalf("pod %s was marked: %s", r.Name, r.Body)
		}
	}
}

// cycles counts the scheduling cycles of the namespace's pods and gangs, in the log of a scheduler with -v=3.
func (w *world) cycles(scheduler *cluster.Process) (n int) {
	for line := range strings.Lines(scheduler.Output()) {
		if strings.Contains(line, "Attempting to schedule pod") && strings.Contains(line, `"`+w.namespace+"/") {
			n++
		}
	}
	return n
}

func TestWaitingPodsCostNothingWhenANodeJoinsOrTheSchedulerRestarts(t *testing.T) {
	w := newBareWorld(t, 1)
	proxy, _ := w.proxy(nil)
	const limit, burst = 5, 150
	// The whole burst fits until its first pods are charged, so all of it enters the queue.
	w.must(w.applyQuota("q", fmt.Sprintf(`{hard: {pods: "%d"}}`, limit)))
	w.inParallel(burst, func(i int) { w.submit(fmt.Sprint("burst-", i)) })
	scheduler := w.scheduler(proxy.Kubeconfig, "{}", "-v=3")
	w.awaitSettled(limit)
	cycles := w.cycles(scheduler)
	late := w.submit("late")
	w.awaitWaiting(late, "SchedulingQuota q is full: pods requested 1, used 5, discounted 0, limit 5")
	w.expectEvent(late.UID, corev1.EventTypeWarning, "FailedScheduling", "SchedulingQuota q is full")
	w.expectNeverUnschedulable(proxy)
	writes, other := len(w.writesAbout(proxy)), w.inNewNamespace()
	// This pod is the control: it does take cycles, and is tried again when the node joins.
	needsNode := other.createPod("needs-node", viaLifeboat, cluster.WithNodeSelector(cluster.Zone("new")))
	w.awaitWaiting(needsNode, "didn't match")

	_, err := w.AddNode(w.ctx, "joining", cluster.Zone("new"), nil)
	w.must(err)
	w.awaitBound(needsNode)
	w.awaitBound(other.submit("behind-any-requeued-pod"))

	if now := w.cycles(scheduler); now != cycles || cycles < limit || other.cycles(scheduler) < 3 {
		t.Errorf("the waiting pods took %d cycles after the first %d, and the others %d", now-cycles, cycles, other.cycles(scheduler))
	}
	scheduler.Kill()
	w.pod("changes-the-sums")
	w.scheduler(proxy.Kubeconfig, "{}")
	w.awaitWaiting(w.submit("youngest"), "is full: pods requested 1, used 6")
	if added := w.writesAbout(proxy)[writes:]; len(added) != 2 {
		t.Errorf("want only the youngest pod's Event and condition, got %v", added)
	}
}

func TestNoMorePodsAreUnschedulableThanTheirQuotaCouldAdmit(t *testing.T) {
	w := newBareWorld(t, 1)
	proxy, _ := w.proxy(nil)
	w.scheduler(proxy.Kubeconfig, "{}")
	running := []*corev1.Pod{w.pod("first"), w.pod("second")}
	w.quota("q", `{hard: {pods: "2"}}`)
	important, elsewhere := w.priority(), cluster.WithNodeSelector(cluster.Zone("new"))
	w.inParallel(100, func(i int) { w.createPod(fmt.Sprint("backlog-", i), viaLifeboat, important, elsewhere) })
	w.awaitSettled(2)
	w.submit("fits-a-node")
	w.awaitSettled(2)
	writes := len(w.writesAbout(proxy))

	w.terminate(running...)

	w.eventually("the last pod to be bound, and one other to ask for a node", func() bool {
		reasons := map[string]int{}
		for _, pod := range w.pods() {
			reasons[cluster.ScheduledCondition(&pod).Reason]++
		}
		return reasons[""] == 1 && reasons[corev1.PodReasonUnschedulable] == 1 && reasons[v1alpha1.PodReasonWaitingForQuota] == 99
	})
	w.pod("fills-the-quota")
	w.awaitSettled(2)
	if added := w.writesAbout(proxy)[writes:]; len(added) > 20 {
		t.Errorf("two pods' room caused %d writes", len(added))
	}

	w.quota("q", `{hard: {pods: "5"}}`)
	_, err := w.AddNode(w.ctx, "joining", cluster.Zone("new"), nil)
	w.must(err)
	w.awaitSettled(5)
}

func TestAPodThatAnotherPluginHoldsBackStopsBlamingTheQuota(t *testing.T) {
	w := newWorld(t, 1)
	w.quota("q", `{hard: {pods: "0"}}`)
	w.must(w.ApplyYAML(w.ctx, fmt.Sprintf(`---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {namespace: %s, name: devices}, spec: {}}`, w.namespace)))
	pod := w.submit("claiming", func(pod *corev1.PodTemplateSpec) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "devices", ResourceClaimName: new("devices")}}
	})
	w.awaitWaiting(pod, "can never fit")

	w.kubectl("delete", "resourceclaim", "devices")
	w.kubectl("delete", "schedulingquota", "q")

	w.eventually("the condition to go", func() bool {
		return cluster.ScheduledCondition(w.current(pod)).Reason != v1alpha1.PodReasonWaitingForQuota
	})
}
