package recovery

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
)

// inEachMode runs a test under a long-running descheduler, and under a pass each minute at several phases.
// The node is Ready at first. lag is how late the descheduler may act.
func inEachMode(t *testing.T, resetAfter time.Duration, test func(c *fakeCluster, lag time.Duration)) {
	for _, offset := range []time.Duration{0, 5 * time.Second, 15 * time.Second, 30 * time.Second, 50 * time.Second} {
		t.Run(fmt.Sprint("passes from ", offset), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.rules().EvictAfter, c.options.Plan.Profiles[0].Health.ResetAfter = 5*time.Minute, resetAfter
				c.put(readyNode("node-0"))
				if offset == 0 {
					c.runFor(time.Second)
					test(c, time.Second)
					return
				}
				c.running.Go(func() {
					for wait := offset; apicall.Sleep(c.ctx, wait); wait = time.Minute {
						_ = c.pass() // It fails only when the test ends.
					}
				})
				test(c, time.Minute+time.Second)
			})
		})
	}
}

func TestANodeMustBeReadyForResetAfterBeforeItsTimersStartAgain(t *testing.T) {
	for _, test := range []struct {
		resetAfter, readyFor time.Duration
		want                 string
	}{{time.Minute, 20 * time.Second, gone}, {time.Minute, 61 * time.Second, untouched}, {0, 20 * time.Second, untouched}} {
		t.Run(fmt.Sprintf("Ready for %s of %s", test.readyFor, test.resetAfter), func(t *testing.T) {
			inEachMode(t, test.resetAfter, func(c *fakeCluster, lag time.Duration) {
				pod := c.addPod("web")
				c.report(corev1.ConditionFalse)
				time.Sleep(3 * time.Minute)
				c.report(corev1.ConditionTrue)
				time.Sleep(test.readyFor)
				c.report(corev1.ConditionFalse)
				time.Sleep(2*time.Minute - test.readyFor - time.Second)
				c.expect(untouched, pod)
				time.Sleep(time.Second + lag)
				c.expect(test.want, pod)
				if test.want == gone {
					c.expectEvent("ForceRemoved", "has not stayed Ready for resetAfter since 2000-01-01T00:00:0")
				}

				c.report(corev1.ConditionTrue)
				time.Sleep(3 * time.Minute)
				if left := c.node("node-0").Annotations; len(left) > 0 {
					c.Errorf("the node is left with %v", left)
				}
			})
		})
	}
}

func TestAChangeBetweenFalseAndUnknownRestartsNoTimer(t *testing.T) {
	for first, second := range map[corev1.ConditionStatus]corev1.ConditionStatus{corev1.ConditionFalse: corev1.ConditionUnknown, corev1.ConditionUnknown: corev1.ConditionFalse} {
		t.Run(string(first), func(t *testing.T) {
			inEachMode(t, 0, func(c *fakeCluster, lag time.Duration) {
				pod, began := c.addPod("web"), time.Now()
				patient := c.addPod("patient", func(pod *corev1.Pod) {
					pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, TolerationSeconds: new(int64(600))}}
				})
				c.report(first)
				time.Sleep(3 * time.Minute)
				c.report(second)
				time.Sleep(2*time.Minute - time.Second)
				c.expect(untouched, pod)

				options := c.options.Plan
				options.ForDisplay = true
				f, err := forecast.Once(c.ctx, options, judge.Limits{})
				c.must(err)
				if at := forecast.KubernetesEviction(patient, f.Nodes[0].Backdated()); !at.Equal(began.Add(10 * time.Minute)) {
					c.Errorf("status would have Kubernetes evict the patient pod after %s", at.Sub(began))
				}

				time.Sleep(time.Second + lag)
				c.expect(gone, pod)
				c.expect(untouched, patient)
				time.Sleep(5 * time.Minute)
				c.expect(gone, patient)
			})
		})
	}
}

func TestANewLeaderKeepsTheTimersOfANodeThatHasFlapped(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.rules().EvictAfter, c.options.Plan.Profiles[0].Health.ResetAfter = 5*time.Minute, time.Minute
		pod := c.addPod("web")
		c.report(corev1.ConditionFalse)
		first, stop := context.WithCancel(c.ctx)
		c.lead(first, c.standBy(first))
		time.Sleep(3 * time.Minute)
		c.expectSent(patchNode, 0)
		c.report(corev1.ConditionTrue)
		time.Sleep(20 * time.Second)
		c.report(corev1.ConditionFalse)
		time.Sleep(time.Minute)

		stop()
		c.runFor(41 * time.Second)

		c.expect(gone, pod)
		c.expectSent(patchNode, 1)
	})
}

func TestARecordThatNobodyHasKeptUpShortensNoTimer(t *testing.T) {
	for _, then := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionUnknown} {
		inCluster(t, func(c *fakeCluster) {
			c.rules().EvictAfter, c.options.Plan.Profiles[0].Health.ResetAfter = 5*time.Minute, time.Minute
			pod := c.addPod("web")
			c.report(corev1.ConditionFalse)
			c.mustPass()
			c.expectSent(patchNode, 1)
			time.Sleep(time.Second)
			c.report(corev1.ConditionTrue)
			time.Sleep(time.Hour)

			c.report(then)
			c.mustPass()

			c.expect(untouched, pod)
		})
	}
}
