package e2e

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestEveryPodThatWasRemovedBeforeSIGTERMHasItsEvent(t *testing.T) {
	const pods, deletesBeforeSignal = 120, 80
	w := newWorld(t, 2)
	w.killVictim()
	for name, flags := range modes {
		w.inNewNamespace().run(name, func(w *world) {
			stranded := make([]*corev1.Pod, pods)
			w.inParallel(pods, func(i int) {
				stranded[i] = w.createPod(fmt.Sprint("pod-", i), cluster.OnNode(w.victim.Name))
				w.terminate(stranded[i])
			})
			var deletes atomic.Int32
			started := make(chan *cluster.Process, 1)
			_, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
				if !is("delete", "pods", "")(r) || deletes.Add(1) != deletesBeforeSignal {
					return cluster.Fault{}
				}
				// This pod is gone, and the descheduler does not know it yet.
				return cluster.Fault{After: func() { w.report((<-started).Signal(syscall.SIGTERM)) }}
			})

			// The low limit makes a long pass of few pods.
			process := w.descheduler(w.policy(w.only(nil)), append([]string{viaProxy, "--client-connection-qps=40", "--client-connection-burst=10"}, flags...)...)
			started <- process
			w.exitCode(process)

			removed := sets.New[types.UID]()
			for _, pod := range stranded {
				removed.Insert(pod.UID)
			}
			for _, pod := range w.pods() {
				removed.Delete(pod.UID)
			}
			if deletes.Load() < deletesBeforeSignal || len(removed) == 0 {
				w.Fatalf("it ended before the signal, after %d deletions", deletes.Load())
			}
			if untold := removed.Difference(w.subjectsOf("ForceRemoved")); len(untold) > 0 {
				w.Errorf("%d of %d removed pods have no Event", len(untold), len(removed))
			}
		})
	}
}

// subjectsOf returns the objects of this namespace that have an Event of that reason.
func (w *world) subjectsOf(reason string) sets.Set[types.UID] {
	w.Helper()
	list, err := w.Client.CoreV1().Events(w.namespace).List(w.ctx, metav1.ListOptions{FieldSelector: "reason=" + reason})
	w.must(err)
	subjects := sets.New[types.UID]()
	for _, event := range list.Items {
		subjects.Insert(event.InvolvedObject.UID)
	}
	return subjects
}
