package e2e

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// sharingPod runs a pod that may be removed, but only once its claim has been read.
func (w *world) sharingPod(name string) *corev1.Pod {
	w.Helper()
	w.must(w.CreateClaim(w.ctx, w.namespace, name, corev1.ReadWriteMany))
	return w.pod(name, cluster.WithClaim(name))
}

func TestClaimsThatCannotBeReadDelayOnlyTheirOwnPods(t *testing.T) {
	w := newWorld(t, 2)
	var namespaces []*world
	for range 7 {
		namespaces = append(namespaces, w.inNewNamespace())
	}
	sharing := make([]*corev1.Pod, len(namespaces))
	w.inParallel(len(sharing), func(i int) { sharing[i] = namespaces[i].sharingPod("sharing") })
	stuck, free := sharing[:6], []*corev1.Pod{w.pod("plain"), namespaces[0].pod("plain"), sharing[6]}
	w.killVictim()
	proxy, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		return cluster.Fault{Hang: r.Resource == "persistentvolumeclaims" && r.Namespace != sharing[6].Namespace}
	})

	w.expectExit(1, w.descheduler(w.policy(nil), viaProxy))

	w.expectGone(free...)
	w.expectUntouched(stuck...)
	if givenUp, all := firstClaimReadsEnded(proxy, stuck); all {
		for _, pod := range free {
			if writes := writesTo(proxy, pod); len(writes) > 0 && writes[0].Time.After(givenUp) {
				t.Errorf("%s came only after a read of every hanging claim had timed out", writes[0])
			}
		}
	}

	proxy.SetHook(nil)
	w.pass(nil, viaProxy)
	w.awaitGone(stuck...)
}

// firstClaimReadsEnded reports whether the first read of claims in each pod's
// namespace has ended, and when the last of those did.
func firstClaimReadsEnded(proxy *cluster.Proxy, pods []*corev1.Pod) (last time.Time, all bool) {
	requests := proxy.Requests()
	for _, pod := range pods {
		i := slices.IndexFunc(requests, func(r cluster.Request) bool {
			return r.Resource == "persistentvolumeclaims" && (r.Namespace == pod.Namespace || r.Namespace == metav1.NamespaceAll)
		})
		if i < 0 || requests[i].Ended.IsZero() {
			return time.Time{}, false
		}
		if requests[i].Ended.After(last) {
			last = requests[i].Ended
		}
	}
	return last, true
}

func TestANamespaceThatOptsOutUnseenKeepsItsPods(t *testing.T) {
	w := newWorld(t, 2)
	other := w.inNewNamespace()
	// With no owner, these two are never evicted. They fall due when the test deletes them.
	pod, control := w.createPod("late", cluster.OnNode(w.victim.Name)), other.createPod("control", cluster.OnNode(w.victim.Name))
	held := w.pod("held", singleWriter)
	w.killVictim()
	stall := make(chan struct{})
	proxy, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		if is("watch", "namespaces", "")(r) {
			return cluster.Fault{Mute: stall}
		}
		return cluster.Fault{}
	})
	process := w.descheduler(w.policy(nil), viaProxy, longRunning)
	w.awaitEvent(held.UID, "ForceRemovalHeld") // It has read the namespace by now.

	close(stall)
	w.kubectl("annotate", "namespace", w.namespace, forceRemove+"=false")
	w.outliveChecks()
	due := time.Now()
	w.terminate(pod)

	w.eventually("the pod to be judged", func() bool {
		return len(w.events(pod.UID, "ForceRemovalHeld")) > 0 || len(writesTo(proxy, pod)) > 0 ||
			slices.ContainsFunc(proxy.Requests(), func(r cluster.Request) bool {
				return is("get", "namespaces", "")(r) && r.Name == w.namespace && r.Time.After(due)
			})
	})
	w.terminate(control)
	w.awaitGone(control)
	w.stop(process)
	w.expectKept(pod, held)
}
