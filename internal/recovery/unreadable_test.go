package recovery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestClaimsThatCannotBeReadDelayOnlyTheirOwnPodsAndOnlyUntilTheyCan(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		var sharing []*corev1.Pod
		for i := range 7 {
			namespace := fmt.Sprint("ns-", i)
			c.put(newNamespace(namespace), newClaim(namespace, corev1.ReadWriteMany))
			sharing = append(sharing, c.addPod("sharing", inNamespace(namespace), withClaim))
		}
		stuck, free := sharing[:6], []*corev1.Pod{c.addPod("plain"), c.addPod("plain", inNamespace("ns-0")), sharing[6]}
		c.onRequest(func(r request) error {
			if strings.HasSuffix(r.kind, " persistentvolumeclaims") && r.namespace != sharing[6].Namespace {
				return timeOut(r)
			}
			return nil
		})

		c.runFor(2 * time.Second) // No read has timed out yet.
		c.expect(gone, free...)
		time.Sleep(time.Minute)
		c.expect(untouched, stuck...)

		c.onRequest(nil)
		time.Sleep(2 * time.Minute)
		c.expect(gone, stuck...)
	})
}

func TestANamespaceThatCannotBeWatchedStillOptsOut(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.rules().EvictAfter = 2 * time.Hour // The pods fall due when the test deletes them.
		c.onRequest(forbid("list namespaces", "watch namespaces"))
		c.put(newNamespace("other"))
		pod, control := c.addPod("late"), c.addPod("control", inNamespace("other"))
		held := c.addPod("held", ofStatefulSet, terminating)
		c.runFor(10 * time.Second)
		c.expectEvent("ForceRemovalHeld", "StatefulSet") // It has read the namespace by now.

		c.put(annotatedNamespace("ns", "false"))
		time.Sleep(1100 * time.Millisecond) // A live check is relied on for a second.
		terminating(pod)
		terminating(control)
		c.put(pod, control)
		time.Sleep(time.Minute)

		c.expect(gone, control)
		c.expect(evicted, pod, held)
	})
}
