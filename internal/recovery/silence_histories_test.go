package recovery

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// markReady does what a kubelet's status report and Kubernetes do to a node that is back.
func (c *fakeCluster) markReady(name string) {
	node := c.node(name)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	node.Spec.Taints = nil
	c.put(node)
}

func TestANewLeaderKeepsTheSilentTaintAndFinishesTheWork(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		leading, crash := context.WithCancel(c.ctx)
		c.once(patchNode, func() error { crash(); return nil })
		c.lead(leading, c.standBy(leading))
		time.Sleep(time.Minute)
		k.set(poweredOff, 0, 1)
		<-leading.Done()

		c.runFor(silentAfter - time.Second)
		c.expect(untouched, pod)
		time.Sleep(5 * time.Second)

		c.expect(gone, pod)
		c.expectSent(patchNode, 1)
	})
}

func TestASmallClusterLosesOneSilentNodeButNotMost(t *testing.T) {
	for _, test := range []struct {
		nodes, lost int
		want        string
	}{{2, 1, gone}, {2, 2, untouched}, {3, 1, gone}, {3, 2, untouched}, {4, 2, gone}, {4, 3, untouched}} {
		t.Run(fmt.Sprint(test.lost, " of ", test.nodes), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k := c.withKubelets()
				pods := k.addPodOnEachNode()
				for i := test.nodes; i < 10; i++ {
					c.remove(c.node(nodeName(i)))
				}
				c.runFor(time.Minute - time.Second/2)

				k.set(poweredOff, 0, test.lost)
				time.Sleep(45 * time.Second)

				c.expect(test.want, pods[:test.lost]...)
				c.expect(untouched, pods[test.lost:]...)
			})
		})
	}
}

func TestEachProfileHasItsOwnBrakeOnASilentNode(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, bold, careful := c.withKubelets(), c.options.Plan.Profiles[0], newProfile("careful")
		careful.Rules = bold.Rules
		careful.Rules.MaxNotReadyNodes = intstr.FromInt32(1)
		var err error
		bold.Scope, err = bold.Scope.Narrow("", nil, &metav1.LabelSelector{MatchLabels: map[string]string{"app": "worker"}})
		c.must(err)
		c.options.Plan.Profiles = append(c.options.Plan.Profiles, careful)
		worker, other := c.addPod("worker"), c.addPod("other")
		c.runFor(time.Minute + time.Second/2)

		k.set(poweredOff, 0, 2)
		time.Sleep(45 * time.Second)

		c.expect(gone, worker)
		c.expect(untouched, other)
	})
}

func TestANodeThatStaysSilentCostsFewRequestsAndLogLines(t *testing.T) {
	for name, test := range map[string]struct {
		state machine
		lost  int
	}{"one is off": {poweredOff, 1}, "most are off": {poweredOff, 6}, "a kubelet is away": {kubeletAway, 1}} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k := c.withKubelets()
				k.addPodOnEachNode()
				c.addPod("db", ofStatefulSet)
				c.runFor(time.Minute)
				k.set(test.state, 0, test.lost)
				time.Sleep(time.Minute)

				requests, lines := len(c.sent()), strings.Count(c.log(), "\n")
				time.Sleep(5 * time.Minute)

				if requests, lines = len(c.sent())-requests, strings.Count(c.log(), "\n")-lines; requests > 30 || lines > 25 {
					c.Errorf("five minutes took %d requests and %d log lines", requests, lines)
				}
			})
		})
	}
}

func TestAHeldNodeGetsNoSilentTaintUntilItIsReleased(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		held := readyNode("node-0")
		held.Annotations[verdict.HoldAnnotation] = "reboot"
		c.put(held)
		c.runFor(time.Minute)
		k.set(poweredOff, 0, 1)
		time.Sleep(30 * time.Second)
		c.expect(untouched, pod)
		c.expectSent(patchNode, 0)

		c.put(readyNode("node-0"))
		time.Sleep(time.Second)

		c.expect(gone, pod)
	})
}

func TestOnlyTheLiveCheckSeesAChangeAfterTheSilentTaint(t *testing.T) {
	for name, change := range map[string]func(*fakeCluster){
		"the taint is taken off": func(c *fakeCluster) { c.put(readyNode("node-0")) },
		"the namespace opts out": func(c *fakeCluster) { c.put(annotatedNamespace("ns", "false")) },
		"the Lease is renewed":   func(c *fakeCluster) { c.put(freshLease("node-0")) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k, pod := c.withKubelets(), c.addPod("worker")
				c.rules().EvictAfter = 10 * time.Second
				c.runFor(time.Minute + time.Second)
				k.set(poweredOff, 0, 1)
				time.Sleep(foundWithin)
				c.expectSilentTaint("node-0", true)

				c.stalled.Store(true)
				change(c)
				time.Sleep(3 * time.Second)

				c.expectSent(evictPod, 0)
				c.expect(untouched, pod)
			})
		})
	}
}

func TestTheTimersOfASilentNodeCountFromTheMachinesLastAnswer(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.rules().EvictAfter = 10 * time.Second
		c.runFor(time.Minute + time.Second)
		k.set(kubeletAway, 0, 1)
		time.Sleep(30 * time.Second)

		k.set(poweredOff, 0, 1)
		time.Sleep(7 * time.Second)
		c.expect(untouched, pod)
		time.Sleep(5 * time.Second)
		c.expect(gone, pod)
	})
}

func TestAFailedWatchOfTheLeasesEndsEverySilence(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute + time.Second)
		k.set(poweredOff, 0, 1)
		time.Sleep(8 * time.Second)

		c.outage(time.Second, func() {})
		time.Sleep(silentAfter - 2*time.Second)
		c.expect(untouched, pod)
		time.Sleep(foundWithin)
		c.expect(gone, pod)
	})
}

func TestANewLeaderListsTheLeasesBeforeItTouchesTheFirstNodeOfAMassFailure(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		time.Sleep(time.Minute + time.Second)
		k.set(poweredOff, 0, 6)
		time.Sleep(50 * time.Second)
		c.markUnknown("node-0")
		c.once("list leases", func() error {
			time.Sleep(2 * time.Second)
			return nil
		})

		c.runFor(10 * time.Second)

		c.expect(untouched, pod)
	})
}

func TestANodeThatNoProfileWithSilentAfterSelectsIsNeverProbed(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, profile := c.withKubelets(), c.options.Plan.Profiles[0]
		var err error
		profile.Scope, err = profile.Scope.Narrow("pool=streaming", nil, nil)
		c.must(err)
		c.options.Plan.Profiles = append(c.options.Plan.Profiles, newProfile("all"))
		c.runFor(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(40 * time.Second)

		if dials := k.dialCount(); dials > 0 {
			c.Errorf("there were %d attempts to connect", dials)
		}
	})
}

func TestTheLiveCheckCountsTheUnheardNodesToo(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute + time.Second)
		// The plan has an old Lease, by which the node failed long before the others.
		k.set(kubeletAway, 0, 1)
		time.Sleep(45 * time.Second)
		k.set(poweredOff, 1, 7)
		time.Sleep(20 * time.Second)
		c.once(getNode, func() error {
			c.stalled.Store(true)
			lease := freshLease("node-0")
			lease.Spec.RenewTime.Time, lease.Spec.LeaseDurationSeconds = time.Now().Add(-12*time.Second), new(int32(8))
			c.put(lease)
			return nil
		})

		c.markUnknown("node-0")
		time.Sleep(2 * time.Second)

		c.expectSent(evictPod, 0)
		c.expect(untouched, pod)
	})
}
