package recovery

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
)

func TestOneLostProbeDoesNotCostAStoppedKubeletItsPods(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute + time.Second)

		k.set(kubeletStopped, 0, 1)
		time.Sleep(20 * time.Second)
		k.firewall(true, 0, 1)
		time.Sleep(2 * time.Second)
		k.firewall(false, 0, 1)
		time.Sleep(10 * time.Second)

		c.expect(untouched, pod)
	})
}

// A kubelet posts its status and renews its Lease in two loops, each with a back-off of its own.
func TestANodeThatIsReadyAgainBeforeItRenewsItsLeaseIsNotSilent(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		c.runFor(time.Minute + time.Second)
		k.set(poweredOff, 0, 1)
		time.Sleep(50 * time.Second)
		c.markUnknown("node-0")
		time.Sleep(10*time.Minute + 500*time.Millisecond)

		k.set(kubeletAway, 0, 1)
		time.Sleep(30 * time.Second)
		replacement := c.addPod("replacement", func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.Now() })
		time.Sleep(time.Second)
		c.markReady("node-0")
		time.Sleep(5 * time.Second)

		c.expect(untouched, replacement)
		c.expectSilentTaint("node-0", false)
	})
}

func TestADownNodeIsRecoveredWhileTheLeasesCannotBeListed(t *testing.T) {
	for _, after := range []time.Duration{0, silentAfter} {
		t.Run("silentAfter "+after.String(), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k, pod := c.withKubelets(), c.addPod("worker")
				c.rules().SilentAfter = after
				c.runFor(time.Minute)
				c.outage(0, func() {})
				c.onRequest(func(r request) error {
					if r.kind == "list leases" || r.kind == "watch leases" {
						return apierrors.NewForbidden(corev1.Resource("leases"), "", errors.New("the role has been narrowed"))
					}
					return nil
				})
				time.Sleep(time.Minute)

				k.set(poweredOff, 0, 1)
				time.Sleep(50 * time.Second)
				c.markUnknown("node-0")
				time.Sleep(30 * time.Minute)

				c.expect(gone, pod)
				if events := c.events("BrakeEngaged"); len(events) > 0 {
					c.Errorf("one node of ten is down, but: %q", events)
				}
			})
		})
	}
}

func TestANodeThatDiesAMinuteAfterTheWatchHasFailedIsFoundAsSoonAsAny(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute)
		c.outage(20*time.Second, func() {}) // Only the descheduler is cut off: every kubelet renews on time.
		time.Sleep(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)

		c.expect(gone, pod)
	})
}

func TestTheLastNodeBackFromAnOutageIsNotSweptWhenKubernetesCallsItDown(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute + time.Second)
		k.set(poweredOff, 0, 10)
		time.Sleep(30 * time.Second)

		k.set(kubeletAway, 0, 1)
		k.set(working, 1, 10)
		time.Sleep(20 * time.Second)
		c.markUnknown("node-0")
		time.Sleep(5 * time.Second)

		c.expect(untouched, pod)
	})
}

func TestTheLastNodeBackFromAnOutageIsNotSilentForANewLeader(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		time.Sleep(time.Minute + time.Second)
		k.set(poweredOff, 0, 10)

		// The others have all renewed by the time that it can list their Leases.
		c.outage(renewalPeriod, func() {
			c.runFor(20 * time.Second)
			k.set(working, 1, 10)
		})
		time.Sleep(90 * time.Second)

		c.expect(untouched, pod)
	})
}

func TestTheGaugeShowsABrakeThatUnheardNodesEngage(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute + time.Second)
		k.set(poweredOff, 0, 6)
		time.Sleep(50 * time.Second)
		c.markUnknown("node-0")
		time.Sleep(3 * time.Second)

		c.expect(untouched, pod)
		if said := c.events("BrakeEngaged"); !slices.ContainsFunc(said, func(m string) bool {
			return strings.Contains(m, "6 of 10 nodes") && strings.Contains(m, "fence node-0")
		}) {
			c.Errorf("the Events are %q", said)
		}
		c.expectGauge(brakeEngagedGauge, 1, c.Name())
		options := c.options.Plan
		options.ForDisplay = true
		f, err := forecast.Once(c.ctx, options, judge.Limits{})
		if c.must(err); f.Nodes[0].Pods[0].Verdict.Reason != "BrakeEngaged" {
			c.Errorf("status would say %s", f.Nodes[0].Pods[0].Verdict.Reason)
		}
	})
}

func TestTheSilentTaintComesOffANodeThatIsNoLongerSelected(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, profile := c.withKubelets(), c.options.Plan.Profiles[0]
		var err error
		profile.Scope, err = profile.Scope.Narrow("!repair", nil, nil)
		c.must(err)
		c.runFor(time.Minute)
		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)
		c.expectSilentTaint("node-0", true)

		node := c.node("node-0")
		metav1.SetMetaDataLabel(&node.ObjectMeta, "repair", "true")
		c.put(node)
		k.repair(0)
		time.Sleep(time.Hour)

		c.expectSilentTaint("node-0", false)
	})
}

func TestTheSilentTaintComesOffThoughTheWatchOfTheNodesHasNotShownIt(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		c.runFor(time.Minute)
		c.once(patchNode, func() error {
			c.stalled.Store(true)
			time.AfterFunc(100*time.Millisecond, func() { c.stalled.Store(false) })
			return nil
		})
		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)

		k.repair(0)
		time.Sleep(5 * time.Minute)

		c.expectSilentTaint("node-0", false)
	})
}

func TestANodeThatIsCreatedAgainIsNotSilentByTheProbeOfTheOldOne(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		c.runFor(time.Minute + time.Second)
		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)
		c.remove(c.node("node-0"))
		time.Sleep(10 * time.Second)

		k.set(kubeletAway, 0, 1)
		time.Sleep(5500 * time.Millisecond)
		node := readyNode("node-0")
		node.UID, node.CreationTimestamp = "another", metav1.Now()
		c.put(node)
		time.Sleep(3 * time.Second)

		c.expectSilentTaint("node-0", false)
	})
}

func TestANotReadyNodeKeepsItsPodsIfItIsTheLastBackFromAnOutage(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.rules().LiveEvictAfter = new(5 * time.Minute)
		c.runFor(time.Minute + time.Second)
		node := c.node("node-0")
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}}
		c.put(node)
		time.Sleep(8 * time.Second)

		k.set(kubeletAway, 0, 10)
		c.outage(30*time.Second, func() {})
		for i := 1; i < 10; i++ {
			k.repair(i)
		}
		time.Sleep(30 * time.Second)

		c.expect(untouched, pod)
	})
}

func TestOneProfileWithAShortSilentAfterDoesNotStopTheOthers(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod, short := c.withKubelets(), c.addPod("worker"), newProfile("short")
		short.Rules.SilentAfter = 8 * time.Second
		var err error
		short.Scope, err = short.Scope.Narrow("", nil, &metav1.LabelSelector{MatchLabels: map[string]string{"app": "other"}})
		c.must(err)
		c.options.Plan.Profiles = append(c.options.Plan.Profiles, short)
		c.runFor(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(40 * time.Second)

		c.expect(gone, pod)
	})
}
