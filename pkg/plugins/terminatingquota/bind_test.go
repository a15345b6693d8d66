package terminatingquota_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/metrics"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedulertesting "k8s.io/kubernetes/pkg/scheduler/testing/framework"
)

// slow has a burst of 20 bindings queue for ten seconds.
var slow = setup{bindingsPerSecond: 2}

var (
	errGateway   = apierrors.NewGenericServerResponse(http.StatusGatewayTimeout, http.MethodPost, podsResource.GroupResource(), "", "", 0, true)
	errForbidden = apierrors.NewForbidden(podsResource.GroupResource(), "", errors.New("not allowed"))
)

func TestQueuedBindingsDoNotGoToANodeThatHasFailedSince(t *testing.T) {
	for name, fail := range map[string]func(*cluster, string){
		"down":      (*cluster).setDown,
		"not ready": func(c *cluster, node string) { c.setReady(node, corev1.ConditionFalse) },
		"silent":    (*cluster).setSilent,
		"deleted": func(c *cluster, node string) {
			c.must(c.client.CoreV1().Nodes().Delete(c.Context(), node, metav1.DeleteOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(c *cluster) {
				c.addPods("burst", 20, prefersNode0)
				c.start(slow)
				c.pass(2200 * time.Millisecond)
				c.expect(4, "burst", isOn("node0"))

				fail(c, "node0")

				c.pass(time.Minute)
				c.expect(4, "burst", isOn("node0"))
				c.expect(16, "burst", isOn("node1"))
				if patches := c.requests("patch", "pods"); patches > 0 {
					c.Errorf("the withdrawn bindings cost %d writes", patches)
				}
			})
		})
	}
}

func TestAQueuedBindingStillGoesToADownNodeThatItsPodTolerates(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.addPods("burst", 5, prefersNode0, toleratesUnreachable)
		c.start(slow)
		c.setDown("node0")
		c.settle()
		c.expect(5, "burst", isOn("node0"))
	})
}

func TestAPodWhoseBindingIsWithdrawnKeepsItsRoom(t *testing.T) {
	for name, ownProgram := range map[string]bool{"in lifeboat-scheduler": false, "in another program": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(c *cluster) {
				c.limitPods(30)
				c.addPods("high", 30, priority(1), prefersNode0)
				c.addPods("low", 30)
				c.start(setup{bindingsPerSecond: 5, ownProgram: ownProgram, profiles: `[{schedulerName: lifeboat-scheduler, plugins: {
					multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, bind: {enabled: [{name: TerminatingAwareQuota}]}}}]`})
				c.pass(time.Second)

				c.setDown("node0")

				c.pass(time.Minute)
				c.expect(30, "high", isBound)
				c.expect(30, "low", isWaiting)
			})
		})
	}
}

func TestAPodWhoseBindingIsWithdrawnSkipsTheBackOff(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.addPod("pod")
		r := c.start(slow)
		c.updatePod("pod", func(pod *corev1.Pod) { pod.Generation++ })
		c.pass(time.Second)
		c.expect(1, "pod", isBound)
		if cycles := r.cycles.Load(); cycles != 2 {
			c.Errorf("the pod had %d cycles", cycles)
		}
	})
}

func TestAPodWhoseBindingIsWithdrawnAgainAndAgainBacksOff(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.answerBindings(func(binding *corev1.Binding) error {
			c.updatePod("pod", func(pod *corev1.Pod) { pod.Generation++ })
			return c.bind(binding)
		})
		c.limitPods(1)
		c.addPod("pod")
		r := c.start(setup{bindingsPerSecond: 50})
		c.settle()
		if cycles := r.cycles.Load(); cycles > 10 {
			c.Errorf("the pod had %d cycles", cycles)
		}
	})
}

func TestAPodWhoseBindingIsWithdrawnGivesUpRoomThatItCannotUse(t *testing.T) {
	for name, test := range map[string]struct {
		keptOut bool
		within  time.Duration
	}{
		"it finds no node":                         {within: 2 * time.Second},
		"another plugin keeps it out of the queue": {within: 20 * time.Second, keptOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(c *cluster) {
				c.limitPods(1)
				c.addPod("high", priority(1), onlyOn("node0"))
				other := &gate{}
				c.start(setup{bindingsPerSecond: 2, other: other, profiles: `[{plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}, {name: Gate}]}}}]`})
				other.closed.Store(test.keptOut)
				c.setDown("node0")
				c.pass(time.Second)
				other.closed.Store(false)
				c.addPod("low")
				c.pass(test.within)
				c.expect(1, "low", isBound)
			})
		})
	}
}

func TestAQueuedPodThatCannotFitTakesNoRoomFromThoseBehindIt(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setQuota("q", `{hard: {requests.cpu: "10"}}`)
		c.addPod("running", onNode("node0"), cpu("2"))
		c.addPod("big", cpu("6"), priority(2))
		c.start(setup{bindingsPerSecond: 0.2})
		c.addPod("small", cpu("2"), priority(1))
		c.addPod("low", cpu("4"))
		c.pass(2 * time.Second)

		c.setQuota("q", `{hard: {requests.cpu: "7"}}`)

		c.pass(time.Minute)
		c.expect(1, "small", isBound)
		c.expect(0, "low", isBound)
	})
}

func TestAQueuedPodTakesNoRoomFromABindingThatIsNotCheckedAgain(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(2)
		c.addPod("checked", priority(1))
		c.addPod("unchecked", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "unchecked" })
		c.start(setup{bindingsPerSecond: 2, ownProgram: true, other: slowPreBind{}, profiles: `[
			{schedulerName: lifeboat-scheduler, plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, bind: {enabled: [{name: TerminatingAwareQuota}]}}},
			{schedulerName: unchecked, plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, preBind: {enabled: [{name: Other}]}}}]`})

		c.limitPods(1)

		c.pass(time.Minute)
		c.expect(1, "", isBound)
	})
}

// deviceExtender binds only the pods that ask for a device.
type deviceExtender struct{ bindingExtender }

const device = "example.com/device"

func (deviceExtender) IsInterested(pod *corev1.Pod) bool {
	_, found := pod.Spec.Containers[0].Resources.Limits[device]
	return found
}

func TestAQueuedPodTakesNoRoomFromABindingThatAnExtenderIsSending(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(2)
		c.addPod("checked", priority(1))
		c.addPod("unchecked", func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
		})
		slowly := func(binding *corev1.Binding) error {
			time.Sleep(time.Second)
			return c.client.CoreV1().Pods(binding.Namespace).Bind(c.Context(), binding, metav1.CreateOptions{})
		}
		c.start(setup{
			bindingsPerSecond: 2, ownProgram: true,
			extender:   deviceExtender{bindingExtender{&schedulertesting.FakeExtender{}, slowly}},
			configured: []config.Extender{{BindVerb: "bind", ManagedResources: []config.ExtenderManagedResource{{Name: device}}}},
			profiles:   `[{schedulerName: lifeboat-scheduler, plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, bind: {enabled: [{name: TerminatingAwareQuota}]}}}]`,
		})

		c.limitPods(1)

		c.pass(time.Minute)
		c.expect(1, "", isBound)
	})
}

func TestABindingMayTakeAsLongAsTheAPIServerAllows(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		c.addPod("pod")
		c.start(setup{admissionDelay: 30 * time.Second})
		c.pass(31 * time.Second)
		c.expect(1, "pod", isBound)
	})
}

// keepUpdating changes a pod ten times a second, for that long.
func (c *cluster) keepUpdating(name string, d time.Duration) {
	for range d / (100 * time.Millisecond) {
		c.pass(100 * time.Millisecond)
		c.updatePod(name, func(*corev1.Pod) {})
	}
}

func TestAPodThatIsUpdatedMoreOftenThanABindingTakesIsBound(t *testing.T) {
	for name, test := range map[string]struct {
		quota  bool
		within time.Duration
	}{
		"with no quota": {within: 300 * time.Millisecond},
		"under a quota": {within: time.Second, quota: true},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(c *cluster) {
				if test.quota {
					c.limitPods(1)
				}
				c.addPod("pod")
				c.start(setup{admissionDelay: 250 * time.Millisecond})
				c.keepUpdating("pod", test.within)
				c.expect(1, "pod", isBound)
			})
		})
	}
}

func TestABindingThatNamesNoVersionAndGetsNoClearAnswerKeepsItsRoomUntilItMustHaveTimedOut(t *testing.T) {
	for delay, bound := range map[time.Duration]string{50 * time.Second: "first", time.Hour: "second"} {
		t.Run("it lands after "+delay.String(), func(t *testing.T) {
			inCluster(t, 2, func(c *cluster) {
				late := c.landLate(delay)
				c.answerBindings(func(binding *corev1.Binding) error {
					if binding.Name == "first" && binding.ResourceVersion != "" {
						c.updatePod("first", func(*corev1.Pod) {})
						return c.bind(binding)
					}
					return late(binding)
				})
				c.limitPods(1)
				c.addPod("first", priority(1), onlyOn("node0"))
				c.addPod("second")
				c.start(setup{})
				c.setDown("node0") // The pod's later cycles fail, which must not end its charge.

				c.pass(2 * time.Minute)

				c.expect(1, "", isBound)
				c.expect(1, bound, isBound)
			})
		})
	}
}

func TestACancelledBindingLeavesAConditionWithItsTime(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		var patches atomic.Int32
		c.fail("patch", "pod", func() error {
			if patches.Add(1) > 1 {
				return errForbidden // The scheduler's own report would replace the condition.
			}
			return nil
		})
		c.answerBindings(func(*corev1.Binding) error { return errGateway })
		c.limitPods(1)
		c.addPod("pod")
		c.start(setup{})
		c.settle()
		c.expectMessage("pod", "was cancelled")
		if condition := scheduled(c.pod("pod")); condition.LastTransitionTime.IsZero() {
			c.Errorf("the condition is %+v", condition)
		}
	})
}

type latencySum struct{ atomic.Int64 }

func (s *latencySum) Observe(_ context.Context, _ string, _ url.URL, latency time.Duration) {
	s.Add(int64(latency))
}

func TestABindingsWaitShowsInTheRateLimitersMetric(t *testing.T) {
	waited, original := &latencySum{}, metrics.RateLimiterLatency
	metrics.RateLimiterLatency = waited
	defer func() { metrics.RateLimiterLatency = original }()
	inCluster(t, 1, func(c *cluster) {
		c.addPod("pod")
		c.start(slow)
		c.settle()
		if waited.Load() == 0 {
			c.Error("the metric has no wait")
		}
	})
}

func TestAWithdrawnBindingEndsItsPodsNomination(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.addPod("nominee", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "node0" })
		c.start(slow)
		c.setDown("node0")
		c.pass(600 * time.Millisecond)
		if node := c.pod("nominee").Status.NominatedNodeName; node != "" {
			c.Errorf("the pod is still nominated to %s", node)
		}
		c.expectNeverUnschedulable()
	})
}

func TestQueuedReplacementsWaitIfTheDiscountedPodsNodeReturns(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.setQuota("q", `{hard: {pods: "4"}, scopes: [NotBestEffort]}`)
		c.addPods("stranded", 4, onNode("node0"), ownedBy("job"))
		c.addPods("burst", 10, cpu("0"), onlyOn("node1"))
		c.start(slow)
		c.setDown("node0")
		for _, name := range []string{"stranded-000", "stranded-001", "stranded-002", "stranded-003"} {
			c.terminate(name, time.Hour)
		}
		c.addPods("replacement", 4, ownedBy("job"))
		c.settle()
		c.expectSums("pods: 4/4", "pods: 4", 0)

		c.setReady("node0", corev1.ConditionTrue)

		c.pass(time.Minute)
		c.expect(4, "replacement", isWaiting)
		c.expectSums("pods: 4/4", "none", 4)
		c.expectNeverUnschedulable()

		c.removePod("stranded-000")
		c.settle()
		c.expect(1, "replacement", isBound)
	})
}

func TestTheRoomLeftInALoweredQuotaGoesToTheQueuedPodsByPriority(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(20)
		c.addPods("important", 10, priority(1))
		c.addPods("other", 10)
		c.start(slow)

		c.limitPods(10)

		c.pass(time.Minute)
		c.expect(10, "important", isBound)
		c.expect(10, "other", isWaiting)
	})
}

func TestAPodThatGrowsWhileItsBindingIsQueuedIsCheckedAgain(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setQuota("q", `{hard: {requests.cpu: "2"}}`)
		c.addPod("running", onNode("node0"))
		c.addPod("growing")
		c.start(slow)
		c.updatePod("growing", func(pod *corev1.Pod) { cpu("2")(pod); pod.Generation++ })
		c.pass(time.Minute)
		c.expectMessage("growing", "is full")
	})
}

func TestEveryAttemptAtABindingIsChecked(t *testing.T) {
	for name, answer := range map[string]error{"throttled": apierrors.NewTooManyRequests("", 2), "a gateway's time-out": errGateway} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(c *cluster) {
				c.answerBindings(func(*corev1.Binding) error { return answer })
				c.addPod("pod", prefersNode0)
				c.start(setup{})

				c.setDown("node0")
				c.answerBindings(nil)

				c.pass(time.Minute)
				c.expect(1, "pod", isOn("node1"))
			})
		})
	}
}

func TestABindingThatIsThrottledOrNamesAnOldVersionNeedsNoNewCycle(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		var attempts atomic.Int32
		c.answerBindings(func(binding *corev1.Binding) error {
			switch n := attempts.Add(1); {
			case n < 10:
				return apierrors.NewTooManyRequests("", 1)
			case n == 10:
				c.updatePod("pod", func(pod *corev1.Pod) { pod.Labels = map[string]string{"changed": "meanwhile"} })
			}
			return c.bind(binding)
		})
		c.limitPods(1)
		c.addPod("pod")
		r := c.start(setup{})
		c.pass(time.Minute)
		c.expect(1, "pod", isBound)
		if cycles := r.cycles.Load(); cycles != 1 {
			c.Errorf("the pod had %d cycles", cycles)
		}
	})
}

// landLate answers every binding of the pod "first" with a 504, and has the first of them arrive after a delay.
func (c *cluster) landLate(delay time.Duration) func(*corev1.Binding) error {
	var onItsWay atomic.Bool
	return func(binding *corev1.Binding) error {
		if binding.Name != "first" {
			return c.bind(binding)
		}
		if !onItsWay.Swap(true) {
			time.AfterFunc(delay, func() { _ = c.bind(binding) })
		}
		return errGateway
	}
}

func TestABindingWithNoClearAnswerNeverTakesAQuotaPastItsLimit(t *testing.T) {
	for name, test := range map[string]struct {
		delay time.Duration
		// failing is a verb that fails for the pod during the first 30 s.
		failing string
		bound   string
	}{
		"it lands at once":                         {bound: "first"},
		"it lands half a second later":             {delay: 500 * time.Millisecond, bound: "first"},
		"it arrives after it was cancelled":        {delay: 10 * time.Second, bound: "second"},
		"it arrives an hour later":                 {delay: time.Hour, bound: "second"},
		"it lands while the pod cannot be read":    {delay: 20 * time.Second, failing: "get", bound: "first"},
		"it lands while the pod cannot be written": {delay: 20 * time.Second, failing: "patch", bound: "first"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(c *cluster) {
				mended := time.Now().Add(30 * time.Second)
				c.fail(test.failing, "first", func() error {
					if time.Now().Before(mended) {
						return errForbidden
					}
					return nil
				})
				c.answerBindings(c.landLate(test.delay))
				c.limitPods(1)
				c.addPod("first", priority(1))
				c.addPod("second")

				r := c.start(setup{})

				c.pass(2 * time.Minute)
				r.stop()
				c.pass(test.delay)
				c.expect(1, "", isBound)
				c.expect(1, test.bound, func(pod *corev1.Pod) bool { return isBound(pod) && scheduled(pod).Status == corev1.ConditionTrue })
			})
		})
	}
}

func TestABindingThatCannotBeCancelledHoldsItsRoomOnlyUntilItMustHaveTimedOut(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.fail("patch", "first", func() error { return errForbidden })
		c.answerBindings(func(binding *corev1.Binding) error {
			if binding.Name == "first" {
				return errGateway
			}
			return c.bind(binding)
		})
		c.limitPods(1)
		c.addPod("first", priority(1))
		c.addPod("second")
		c.start(setup{})
		c.pass(55 * time.Second)
		c.expect(0, "", isBound)
		c.pass(15 * time.Second)
		c.expect(1, "second", isBound)
	})
}

func TestARefusedBindingGivesItsRoomBackAtOnce(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.fail("get", "first", func() error { return errForbidden }) // The answer is all that is needed.
		c.answerBindings(func(binding *corev1.Binding) error {
			if binding.Name == "first" {
				return errForbidden
			}
			return c.bind(binding)
		})
		c.limitPods(1)
		c.addPod("first", priority(1))
		c.addPod("second")
		c.start(setup{})
		c.pass(500 * time.Millisecond)
		c.expect(1, "second", isBound)
		c.expectMessage("first", "not allowed")
	})
}

// otherBinder is someone else's Bind plugin.
type otherBinder func(*corev1.Binding) error

func (otherBinder) Name() string { return "Other" }

func (b otherBinder) Bind(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	return fwk.AsStatus(b(&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}))
}

type bindingExtender struct {
	*schedulertesting.FakeExtender
	bind otherBinder
}

func (bindingExtender) IsBinder() bool                       { return true }
func (e bindingExtender) Bind(binding *corev1.Binding) error { return e.bind(binding) }

// otherBinders are the schedulers in which the plugin checks a binding that it does not send.
var otherBinders = map[string]func(otherBinder) setup{
	"an extender": func(bind otherBinder) setup {
		return setup{extender: bindingExtender{&schedulertesting.FakeExtender{}, bind}, profiles: `[{plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}}]`}
	},
	"a plugin in place of DefaultBinder": func(bind otherBinder) setup {
		return setup{ownProgram: true, other: bind, profiles: `[{schedulerName: lifeboat-scheduler, plugins: {
			multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, bind: {enabled: [{name: Other}], disabled: [{name: DefaultBinder}]}}}]`}
	},
}

func TestAnotherBindersFailureKeepsThePodChargedUntilItMustHaveTimedOut(t *testing.T) {
	for name, with := range otherBinders {
		for delay, bound := range map[time.Duration]string{50 * time.Second: "first", time.Hour: "second"} {
			t.Run(name+" lands after "+delay.String(), func(t *testing.T) {
				inCluster(t, 2, func(c *cluster) {
					c.limitPods(1)
					c.addPod("first", priority(1), onlyOn("node0"))
					c.addPod("second")
					c.start(with(c.landLate(delay)))
					c.setDown("node0") // The pod's later cycles fail, which must not end its charge.

					c.pass(2 * time.Minute)

					c.expect(1, "", isBound)
					c.expect(1, bound, isBound)
					if sent := c.requests("create", "pods"); sent > 0 {
						c.Errorf("%d bindings went past the other binder", sent)
					}
				})
			})
		}
	}
}

// slowPreBind takes a second, as a volume's provisioning might.
type slowPreBind struct{ otherBinder }

func (slowPreBind) PreBindPreFlight(context.Context, fwk.CycleState, *corev1.Pod, string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return nil, nil
}

func (slowPreBind) PreBind(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status {
	time.Sleep(time.Second)
	return nil
}

func TestWhichConfigurationsCheckABindingAfterReserve(t *testing.T) {
	const ours, preBind = "multiPoint: {enabled: [{name: TerminatingAwareQuota}]}", ", preBind: {enabled: [{name: Other}]}"
	for name, test := range map[string]struct {
		plugins                     string
		ownProgram, extender, async bool
		unchecked                   bool
	}{
		"under multiPoint":                     {plugins: ours},
		"with DefaultBinder named":             {plugins: ours + ", bind: {enabled: [{name: DefaultBinder}], disabled: [{name: '*'}]}"},
		"named only under preFilter":           {plugins: "preFilter: {enabled: [{name: TerminatingAwareQuota}]}"},
		"with an extender that binds":          {plugins: ours, extender: true},
		"with asynchronous API calls":          {plugins: ours, async: true},
		"disabled under bind":                  {plugins: ours + ", bind: {disabled: [{name: TerminatingAwareQuota}]}", unchecked: true},
		"another program, under multiPoint":    {plugins: ours, ownProgram: true, unchecked: true},
		"another program, also under bind":     {plugins: ours + ", bind: {enabled: [{name: TerminatingAwareQuota}]}", ownProgram: true},
		"another program, with its own binder": {plugins: ours + ", bind: {enabled: [{name: Other}], disabled: [{name: DefaultBinder}]}", ownProgram: true},
	} {
		t.Run(name, func(t *testing.T) {
			featuregatetesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.SchedulerAsyncAPICalls, test.async)
			inCluster(t, 2, func(c *cluster) {
				s := setup{ownProgram: test.ownProgram, other: slowPreBind{c.bind}, profiles: "[{schedulerName: lifeboat-scheduler, plugins: {" + test.plugins + preBind + "}}]"}
				if test.extender {
					s.extender = bindingExtender{&schedulertesting.FakeExtender{}, c.bind}
				}
				c.addPod("pod", prefersNode0)
				r := c.start(s)

				c.setDown("node0")

				c.pass(time.Minute)
				c.expect(1, "pod", isOn(map[bool]string{true: "node0", false: "node1"}[test.unchecked]))
				if said := r.hasLogged("bindings are not checked"); said != test.unchecked {
					c.Errorf("the log says that bindings are not checked: %t", said)
				}
			})
		})
	}
}

func TestAnExtenderStillBindsForAProfileWithoutThePlugin(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.addPod("pod")
		c.start(setup{
			extender: bindingExtender{&schedulertesting.FakeExtender{}, c.bind},
			profiles: `[{schedulerName: lifeboat-scheduler}, {schedulerName: strict, plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}}]`,
		})
		c.expect(1, "pod", isBound)
	})
}
