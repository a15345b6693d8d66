package terminatingquota_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/feature"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
)

func TestABurstNeverOvershootsAndEveryKindOfRoomIsUsed(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.limitPods(10)
		c.addPods("burst", 60)
		c.addPod("running", onNode("node0"))
		c.start(setup{})
		c.settle()
		c.expect(9, "burst", isBound)
		c.expect(51, "burst", isWaiting)
		c.expectSums("pods: 10/10", "none", 51)

		c.removePod("running")
		c.settle()
		c.expect(10, "burst", isBound)

		c.limitPods(15)
		c.settle()
		c.expect(15, "burst", isBound)

		c.removeQuota("q")
		c.settle()
		c.expect(60, "burst", isBound)
		c.expectNeverUnschedulable()
	})
}

func TestRoomGoesByPriorityAndThenByAge(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(0)
		c.start(setup{})
		c.addPod("z-old")
		c.settle()
		c.addPod("a-young")
		c.addPod("important", priority(1))
		for i, name := range []string{"important", "z-old", "a-young"} {
			c.settle()
			c.limitPods(i + 1)
			c.settle()
			c.expect(1, name, isBound)
			c.expect(i+1, "", isBound)
		}
	})
}

func TestAWaitingPodIsBoundAtTheDeadlineOfAPodThatOverruns(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		c.addPod("overrunning", onNode("node0"), ownedBy("job"))
		c.addPod("waiting")
		c.start(setup{})
		c.terminate("overrunning", 30*time.Second)
		c.pass(29 * time.Second)
		c.expectMessage("waiting", "SchedulingQuota q is full")
		c.pass(1100 * time.Millisecond)
		c.expect(1, "waiting", isBound)
	})
}

func TestAQuotaAppliesOnlyInItsScopesAndItsWaitingPodsPreemptNobody(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setQuota("class", `{hard: {pods: "0"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}`)
		c.setQuota("bounded", `{hard: {requests.memory: 1Gi}, scopes: [Terminating]}`)
		c.addPod("filler", wholeNode)
		c.start(setup{})
		c.addPod("important", priority(1), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "high" })
		c.addPod("omitting", func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(60)) })
		c.settle()
		c.expect(1, "filler", isBound)
		c.expectMessage("important", "The pod can never fit SchedulingQuota class: pods requested 1, limit 0")
		c.expectMessage("omitting", "SchedulingQuota bounded limits what the pod leaves out: must specify requests.memory")
		c.expect(0, "", isTerminating)
	})
}

func TestADownNodeIsRefusedBeforeItsTaintArrives(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setDown("node0")
		c.addPod("refused")
		c.addPod("tolerant", toleratesUnreachable)
		c.addPod("tolerant-later")
		c.start(setup{})
		c.settle()
		c.expectMessage("refused", "node(s) were down")
		c.expect(1, "tolerant", isBound)

		c.updatePod("tolerant-later", toleratesUnreachable)
		c.settle()
		c.expect(2, "tolerant", isBound)

		c.setReady("node0", corev1.ConditionTrue)
		c.settle()
		c.expect(1, "refused", isBound)
	})
}

func TestASilentNodeIsChosenLast(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.setSilent("node0")
		c.addPod("preferring", prefersNode0, toleratesAll)
		c.addPod("insisting", onlyOn("node0"), toleratesAll)
		c.start(setup{})
		c.expect(1, "preferring", isOn("node1"))
		c.expect(1, "insisting", isOn("node0"))
	})
}

func TestAPreemptorGoesToASilentNodeOnlyIfNoOtherWouldDo(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		// Preemption prefers the victim of the lowest priority, which is the one on the silent node.
		c.addPod("cheapest", onNode("node0"), wholeNode)
		c.addPod("middling", onNode("node1"), wholeNode, priority(1))
		c.setSilent("node0")
		c.start(setup{})

		c.addPod("first", wholeNode, priority(2), toleratesAll)
		c.settle()
		c.expect(0, "cheapest", isTerminating)
		c.expect(1, "middling", isTerminating)
		c.removePod("middling")
		c.settle()

		c.addPod("second", wholeNode, priority(2), toleratesAll)
		c.settle()
		c.expect(1, "cheapest", isTerminating)
	})
}

// onlyImportant limits the pods that important makes to one.
const onlyImportant = `{hard: {pods: "1"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}`

func important(pod *corev1.Pod) {
	pod.Spec.PriorityClassName, pod.Spec.Priority = "high", new(int32(1))
}

func TestABurstPreemptsOnlyForThePodsThatTheQuotaAdmits(t *testing.T) {
	inCluster(t, 4, func(c *cluster) {
		c.setQuota("q", onlyImportant)
		for i := range 4 {
			c.addPod(fmt.Sprint("filler", i), onNode(fmt.Sprint("node", i)), wholeNode)
		}
		c.addPods("important", 4, wholeNode, important)
		c.start(setup{})
		c.pass(time.Minute)
		c.expect(1, "filler", isTerminating)
		c.expectSums("pods: 1/1", "none", 3)

		for i := range 4 {
			if name := fmt.Sprint("filler", i); isTerminating(c.pod(name)) {
				c.removePod(name)
			}
		}
		c.settle()
		c.expect(1, "important", isBound)
	})
}

func (c *cluster) addClaim(name string) podOption {
	c.Helper()
	c.must(c.client.Tracker().Add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	c.must(c.client.Tracker().Add(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name},
	}))
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	}
}

func (c *cluster) removeClaim(name string) {
	c.Helper()
	c.must(c.client.CoreV1().PersistentVolumeClaims(namespace).Delete(c.Context(), name, metav1.DeleteOptions{}))
	c.settle()
}

func TestANomineesChargeEndsWithItsNomination(t *testing.T) {
	for name, test := range map[string]struct {
		setup  setup
		within time.Duration
	}{
		"in lifeboat-scheduler": {within: 5 * time.Second},
		"in another program": {within: 20 * time.Second, setup: setup{
			ownProgram: true, profiles: `[{schedulerName: lifeboat-scheduler, plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}}]`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(c *cluster) {
				c.setQuota("q", onlyImportant)
				c.addPod("filler", onNode("node0"), wholeNode)
				c.addPod("nominee", wholeNode, important, c.addClaim("data"))
				c.start(test.setup)
				c.settle()
				c.addPod("next", important, cpu("0"))
				c.pass(time.Minute)
				c.expectMessage("next", "is full")

				c.removeClaim("data")
				c.removePod("filler")

				c.pass(test.within)
				c.expect(1, "next", isBound)
				c.expect(0, "nominee", isBound)
			})
		})
	}
}

func TestAWaitingPodThatAnotherPluginRefusesBlocksNoOther(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(0)
		c.addPod("first", priority(1), c.addClaim("data"))
		c.addPod("second")
		c.start(setup{})
		c.settle()
		c.expect(2, "", isWaiting)
		c.removeClaim("data")
		c.limitPods(1)
		c.settle()
		c.expect(1, "second", isBound)
	})
}

// gate is another plugin that can keep every pod out of the queue.
type gate struct{ closed atomic.Bool }

func (*gate) Name() string { return "Gate" }

func (g *gate) PreEnqueue(context.Context, *corev1.Pod) *fwk.Status {
	if g.closed.Load() {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	return nil
}

func TestAGangWaitsUntilItsPodsFitTogether(t *testing.T) {
	featuregatetesting.SetFeatureGatesDuringTest(t, feature.DefaultFeatureGate, featuregatetesting.FeatureOverrides{features.GenericWorkload: true, features.GangScheduling: true})
	inCluster(t, 1, func(c *cluster) {
		for _, name := range []string{"a", "b"} {
			c.must(c.client.Tracker().Add(&schedulingv1alpha2.PodGroup{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
				Spec: schedulingv1alpha2.PodGroupSpec{SchedulingPolicy: schedulingv1alpha2.PodGroupSchedulingPolicy{
					Gang: &schedulingv1alpha2.GangSchedulingPolicy{MinCount: 3},
				}},
			}))
			c.addPods(name, 3, func(pod *corev1.Pod) { pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name} })
		}
		c.limitPods(2)
		r := c.start(setup{})
		c.pass(time.Minute)
		c.expectMessage("a-000", "PodGroup a can never fit SchedulingQuota q: pods requested 3, limit 2")
		if cycles := r.cycles.Load(); cycles > 2 {
			c.Errorf("two gangs that cannot fit have had %d cycles", cycles)
		}

		c.limitPods(5)
		c.pass(time.Minute)
		c.expect(3, "a", isBound)
		c.expectMessage("b-000", "SchedulingQuota q is full for PodGroup b")

		c.limitPods(6)
		c.pass(time.Minute)
		c.expect(6, "", isBound)
	})
}

func TestProfilesShareOneLedger(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(3)
		c.addPods("first", 3)
		c.addPods("second", 3, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "second" })
		c.start(setup{bindingsPerSecond: 2, profiles: `[
			{schedulerName: lifeboat-scheduler, pluginConfig: [{name: TerminatingAwareQuota}]},
			{schedulerName: second, pluginConfig: [{name: TerminatingAwareQuota}]}]`})
		c.pass(time.Minute)
		c.expect(3, "", isBound)
	})
}

func TestThePluginRefusesToStartWithItsCause(t *testing.T) {
	withArgs := func(args string) string {
		return "[{pluginConfig: [{name: TerminatingAwareQuota, args: " + args + "}]}]"
	}
	for name, test := range map[string]struct {
		profiles string
		listing  error
		want     string
	}{
		"an unknown argument":     {profiles: withArgs("{silentAftr: 15s}"), want: "args.silentAftr: Forbidden: unknown field"},
		"a duration with no unit": {profiles: withArgs("{silentAfter: 15}"), want: "args.silentAfter: Invalid value: must be a duration"},
		"a negative duration":     {profiles: withArgs("{silentAfter: -1s}"), want: "args.silentAfter: Invalid value: must be a duration"},
		"profiles that disagree": {want: "must be the same in every profile", profiles: `[
			{schedulerName: a, pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0}}]},
			{schedulerName: b, pluginConfig: [{name: TerminatingAwareQuota, args: {}}]}]`},
		"no CRD":           {listing: apierrors.NewNotFound(quotasResource.GroupResource(), ""), want: "CRD is not installed"},
		"no right to list": {listing: errForbidden, want: "listing SchedulingQuotas"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 0, func(c *cluster) {
				c.quotas.failWith(test.listing)
				if _, err := c.startStandby(setup{profiles: test.profiles}); err == nil || !strings.Contains(err.Error(), test.want) {
					c.Errorf("got %v, want %q", err, test.want)
				}
			})
		})
	}
}

// onPostFilter is another plugin, which runs between a cycle's failure and its handling.
type onPostFilter func()

func (onPostFilter) Name() string { return "Other" }

func (f onPostFilter) PostFilter(context.Context, fwk.CycleState, *corev1.Pod, fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	f()
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

func TestAPodGetsRoomThatAppearsJustAfterItsCycleWasRefused(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		c.addPod("first", priority(1))
		c.addPod("second")
		c.start(setup{
			profiles: `[{plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}, {name: Other}]}}}]`,
			other: onPostFilter(func() {
				c.removePod("first")
				time.Sleep(time.Millisecond) // The informers deliver that, and the next review is not yet due.
			}),
		})
		c.settle()
		c.expect(1, "second", isBound)
		c.expectNeverUnschedulable()
	})
}
