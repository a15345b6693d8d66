package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

var (
	quickElection = []string{"--leader-elect=true", "--leader-elect-lease-duration=20s", "--leader-elect-renew-deadline=16s", "--leader-elect-retry-period=1s"}
	// patientElection keeps a successor leading however busy the machine is. It still waits only for the duration in the Lease.
	patientElection = []string{"--leader-elect=true", "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m", "--leader-elect-retry-period=1s"}
	wholeNode       = cluster.WithRequests(map[corev1.ResourceName]string{corev1.ResourceCPU: "32"})
	tiny            = cluster.WithRequests(map[corev1.ResourceName]string{corev1.ResourceCPU: "1m"})
)

func TestALeaderThatThawsBindsAndWritesNothingMore(t *testing.T) {
	w := newBareWorld(t, 4)
	const limit = 200 // The leader's client sends 100 requests at once, and then 50 a second.
	w.must(w.applyQuota("q", fmt.Sprintf(`{hard: {pods: "%d"}}`, limit)))
	w.inParallel(limit, func(i int) { w.submit(fmt.Sprint("burst-", i), tiny) })
	var binding, frozen atomic.Bool
	proxy, _ := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.Subresource == "binding" {
			binding.Store(true)
		}
		// Leader election learns nothing after the thaw, so only the scheduler's own guard can stop it.
		return cluster.Fault{Hang: frozen.Load() && r.Resource == "leases" && r.Name == "lifeboat-scheduler"}
	})
	leader := w.scheduler(proxy.Kubeconfig, "{silentAfter: 0}", append(quickElection, "-v=3")...)
	w.must(leader.WaitUntil(w.ctx, "the leader to have placed the burst", func(context.Context) (bool, error) {
		return binding.Load() && w.cycles(leader) >= limit, nil
	}))
	frozen.Store(true)
	w.must(leader.Signal(syscall.SIGSTOP))
	important := w.priority()
	w.inParallel(limit, func(i int) { w.submit(fmt.Sprint("important-", i), tiny, important) })
	w.scheduler(w.Kubeconfig, "{silentAfter: 0}", patientElection...)
	w.awaitSettled(limit)

	beforeTheThaw := len(proxy.Requests())
	w.must(leader.Signal(syscall.SIGCONT))

	w.expectExit(1, leader)
	for _, r := range proxy.Requests()[beforeTheThaw:] {
		// kube-scheduler's own Events, and leader election, have clients that no plugin can reach.
		if r.IsWrite() && r.Resource != "leases" && r.APIGroup != "events.k8s.io" && r.Namespace != metav1.NamespaceSystem {
			t.Errorf("after the thaw it sent %s", r)
		}
	}
	w.awaitSettled(limit)
}

func TestAPreemptorGoesToASilentNodeOnlyIfNoOtherWouldDo(t *testing.T) {
	w := newBareWorld(t, 3)
	scheduler := w.scheduler(w.Kubeconfig, "{silentAfter: 5s}")
	// Preemption prefers the victim of the lowest priority, which is the one on the silent node.
	w.kubectl("create", "priorityclass", "middling", "--value=10")
	cheapest := w.pod("cheapest", wholeNode, cluster.WithOverrun())
	for _, node := range w.nodes[1:] {
		w.pod(uniqueName("filler"), cluster.OnNode(node.Name), wholeNode, func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = "middling" })
	}
	w.victim.Kill()
	w.eventually("the node to turn silent", func() bool {
		return strings.Contains(scheduler.Output(), fmt.Sprintf("silent\" node=%q", w.victim.Name))
	})
	important := w.priority()

	for range w.nodes[1:] {
		if node := w.awaitBound(w.submit(uniqueName("preemptor"), wholeNode, important)); node == w.victim.Name {
			t.Fatal("a preemptor went to the silent node")
		}
	}
	w.expectUntouched(cheapest)

	w.submit("last", wholeNode, important)
	w.awaitTerminating(cheapest)
}

func TestGangsNeitherPassALimitNorSpin(t *testing.T) {
	if v, err := cluster.Version(); err == nil && !v.EqualTo(cluster.PinnedVersion) {
		t.Skip("PodGroups are alpha, so only an API server of the scheduler's own version serves those that it knows")
	}
	const gates = "--feature-gates=GenericWorkload=true,GangScheduling=true"
	w := newPrivateWorld(t, cluster.Options{
		NoControllerManager: true, NoScheduler: true, APIServerFlags: []string{gates, "--runtime-config=scheduling.k8s.io/v1alpha2=true"},
	}, 2)
	w.must(w.Apply(w.ctx, crdManifest))
	proxy, _ := w.proxy(nil)
	gang := func(in *world, name string, size int) (pod *corev1.Pod) {
		in.must(in.ApplyYAML(in.ctx, fmt.Sprintf(
			"apiVersion: scheduling.k8s.io/v1alpha2\nkind: PodGroup\nmetadata: {name: %s, namespace: %s}\nspec: {schedulingPolicy: {gang: {minCount: %d}}}\n", name, in.namespace, size)))
		member := func(pod *corev1.PodTemplateSpec) {
			pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: ptr.To(name)}
		}
		in.inParallel(size-1, func(i int) { in.submit(fmt.Sprint(name, "-", i), tiny, member) })
		return in.submit(name, tiny, member)
	}
	w.must(w.applyQuota("q", `{hard: {pods: "40"}}`))
	for i := range 4 {
		gang(w, fmt.Sprint("gang", i), 30)
	}
	scheduler := w.scheduler(proxy.Kubeconfig, "{}", gates, "-v=3")

	w.awaitSettled(30)
	w.quota("q", `{hard: {pods: "60"}}`)
	w.awaitSettled(60)
	w.expectNeverUnschedulable(proxy)

	small := w.inNewNamespace()
	small.quota("q", `{hard: {pods: "2"}}`)
	small.awaitWaiting(gang(small, "trio", 3), "PodGroup trio can never fit SchedulingQuota q: pods requested 3, limit 2")
	small.awaitSettled(0)
	cycles := small.cycles(scheduler)
	w.awaitBound(w.inNewNamespace().submit("sign-of-life"))
	if now := small.cycles(scheduler); now != cycles || now > 1 {
		t.Errorf("a gang that cannot fit has had %d cycles", now)
	}
	small.quota("q", `{hard: {pods: "3"}}`)
	small.awaitSettled(3)
}
