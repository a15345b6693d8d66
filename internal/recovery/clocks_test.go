package recovery

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// forEachClock runs a test with a right clock as its control, and with two wrong ones.
func forEachClock(t *testing.T, test func(c *fakeCluster, skew time.Duration)) {
	for name, skew := range map[string]time.Duration{"right": 0, "behind": -10 * time.Minute, "ahead": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) { test(c, skew) })
		})
	}
}

// reportWithClock has a kubelet whose clock is skew ahead renew its Lease and report a change of
// its Ready condition. As the API server does, it notes both writes by the right clock.
func (c *fakeCluster) reportWithClock(name string, ready corev1.ConditionStatus, skew time.Duration) {
	written := func(subresource, fields string) []metav1.ManagedFieldsEntry {
		return []metav1.ManagedFieldsEntry{{Manager: "kubelet", Subresource: subresource, Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1(fields)}}
	}
	stamp := metav1.NewTime(time.Now().Add(skew))

	lease := freshLease(name)
	lease.Spec.RenewTime.Time = stamp.Time
	lease.ManagedFields = written("", `{"f:spec":{"f:renewTime":{}}}`)

	node := readyNode(name)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: stamp, LastTransitionTime: stamp}}
	node.ManagedFields = written("status", `{"f:status":{"f:conditions":{"k:{\"type\":\"Ready\"}":{"f:lastHeartbeatTime":{}}}}}`)
	c.put(lease, node)
}

func TestAWrongClockChangesNoTimerAndNoLease(t *testing.T) {
	forEachClock(t, func(c *fakeCluster, skew time.Duration) {
		c.reportWithClock("node-0", corev1.ConditionFalse, skew)
		overdue := c.addPod("overdue", terminating)
		slow := c.addPod("slow", terminating, func(pod *corev1.Pod) { pod.DeletionTimestamp.Time = time.Now().Add(time.Hour) })
		time.Sleep(time.Second)

		c.rules().ForceRemoveAfter = 5 * time.Minute
		c.mustPass()
		c.expect(evicted, slow, overdue)

		c.rules().ForceRemoveAfter = 0
		c.mustPass()
		c.expect(gone, overdue)
		c.expect(evicted, slow) // Its kubelet is alive, and has an hour to stop it.

		time.Sleep(50 * time.Second)
		c.markUnknown("node-0")
		c.mustPass()
		c.expect(gone, slow)
	})
}

func TestAWrongClockChangesNoCooldown(t *testing.T) {
	forEachClock(t, func(c *fakeCluster, skew time.Duration) {
		c.rules().MaxNotReadyNodes, c.rules().Cooldown = intstr.FromInt32(1), time.Minute
		c.put(downNode("node-1"))
		pod := c.addPod("web", terminating)
		c.runFor(10 * time.Second)

		c.reportWithClock("node-1", corev1.ConditionTrue, skew)

		time.Sleep(time.Minute - time.Second)
		c.expect(evicted, pod)
		time.Sleep(2 * time.Second)
		c.expect(gone, pod)
	})
}
