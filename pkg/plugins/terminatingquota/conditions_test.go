package terminatingquota_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// writes counts the patches of pods and the Events that the plugin has sent.
func (c *cluster) writes() int { return c.requests("patch", "pods") + c.requests("create", "events") }

func TestAWaitingPodGetsAConditionAndOneEvent(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		c.addPod("running", onNode("node0"))
		c.addPod("waiting")
		c.start(setup{})
		c.settle()
		const message = "SchedulingQuota q is full: pods requested 1, used 1, discounted 0, limit 1"
		c.expect(1, "waiting", isWaiting)
		c.expectMessage("waiting", message)
		since := scheduled(c.pod("waiting")).LastTransitionTime

		c.limitPods(0)
		c.settle()

		c.expectMessage("waiting", "can never fit")
		if now := scheduled(c.pod("waiting")).LastTransitionTime; !now.Equal(&since) {
			c.Errorf("the pod waited since %s, and now since %s", since, now)
		}
		events, err := c.client.CoreV1().Events(namespace).List(c.Context(), metav1.ListOptions{})
		c.must(err)
		if e := events.Items; len(e) != 1 || e[0].InvolvedObject.UID != "waiting" || e[0].Reason != "FailedScheduling" || e[0].Message != message {
			c.Errorf("got the Events %+v", e)
		}
	})
}

func TestAPodThatWaitsOnlyForAMomentIsNotWrittenTo(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(0)
		c.start(setup{})
		c.settle()
		c.addPod("pod")
		c.pass(100 * time.Millisecond)
		c.expect(0, "pod", isBound)
		c.limitPods(1)
		c.settle()
		c.expect(1, "pod", isBound)
		if writes := c.writes(); writes > 0 {
			c.Errorf("got %d writes", writes)
		}
	})
}

func TestWaitingPodsCostNothingWhenANodeJoinsOrTheSchedulerRestarts(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setQuota("q", `{hard: {pods: "5"}, scopes: [NotBestEffort]}`)
		c.addPods("burst", 60)
		// This pod is the control: it is outside the quota, and is tried again when the node joins.
		c.addPod("needs-node", cpu("0"), onlyOn("joining"))
		r := c.start(setup{})
		c.settle()
		c.expect(55, "burst", isWaiting)
		cycles, writes := r.cycles.Load(), c.writes()

		c.addNode("joining")
		c.settle()
		c.expect(1, "needs-node", isBound)
		if added := r.cycles.Load() - cycles; added != 1 {
			c.Errorf("the new node caused %d cycles, want only the control's", added)
		}

		r.stop()
		c.addPod("changes-the-sums", onNode("node0"))
		c.addPod("youngest")
		c.start(setup{})
		c.settle()
		c.expectMessage("youngest", "is full: pods requested 1, used 6")
		if added := c.writes() - writes; added != 2 {
			c.Errorf("got %d writes, want only the youngest pod's Event and condition", added)
		}
	})
}

func TestNoMorePodsAreUnschedulableThanTheirQuotaCouldAdmit(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		isUnschedulable := hasReason(corev1.PodReasonUnschedulable)
		c.limitPods(2)
		c.addPods("running", 2, onNode("node0"))
		c.addPods("backlog", 40, priority(1), onlyOn("joining"))
		c.addPod("fits-a-node")
		c.start(setup{})
		c.settle()
		c.expect(41, "", isWaiting)
		writes := c.writes()

		c.removePod("running-000")
		c.removePod("running-001")
		c.pass(time.Minute)
		c.expect(1, "fits-a-node", isBound)
		c.expect(1, "backlog", isUnschedulable)
		c.expect(39, "backlog", isWaiting)

		c.addPod("fills-the-quota", onNode("node0"))
		c.settle()
		c.expect(40, "backlog", isWaiting)
		if added := c.writes() - writes; added > 10 {
			c.Errorf("two pods' room caused %d writes", added)
		}

		c.limitPods(5)
		c.pass(time.Minute)
		c.expect(3, "backlog", isUnschedulable)
		c.addNode("joining")
		c.pass(time.Minute)
		c.expect(3, "backlog", isBound)
		c.expect(37, "backlog", isWaiting)
	})
}

func TestAPodIsNotRewrittenWhileOneOfItsQuotasStaysFull(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setQuota("cpu", `{hard: {requests.cpu: "1"}}`)
		c.setQuota("pods", `{hard: {pods: "2"}}`)
		c.addPod("running", onNode("node0"), cpu("1m"))
		c.addPod("large")
		c.start(setup{})
		c.settle()
		c.expectMessage("large", "SchedulingQuota cpu is full")
		version := c.pod("large").ResourceVersion

		c.addPod("small", cpu("1m"))
		c.settle()
		c.addPod("younger") // This pod is the control: it is told of both quotas.
		c.settle()

		c.expectMessage("younger", "SchedulingQuota pods is full")
		if c.pod("large").ResourceVersion != version {
			c.Error("the pod was rewritten")
		}
	})
}

func TestAPodThatAnotherPluginHoldsBackStopsBlamingTheQuota(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		other := &gate{}
		c.limitPods(0)
		c.addPods("pod", 30)
		c.start(setup{other: other, profiles: `[{plugins: {multiPoint: {enabled: [{name: Gate}, {name: TerminatingAwareQuota}]}}}]`})
		c.settle()
		c.expect(30, "pod", isWaiting)

		other.closed.Store(true)
		c.limitPods(30)

		c.pass(15 * time.Second)
		c.expect(0, "pod", isBound)
		c.expect(0, "pod", isWaiting)
		c.expectSums("pods: 0/30", "none", 0)
	})
}

func TestAWaitingPodsConditionFollowsItsCause(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.setQuota("q", `{hard: {requests.cpu: "2"}}`)
		c.addPod("running", onNode("node0"))
		c.addPod("gated", cpu("8"), func(pod *corev1.Pod) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
			// The API server gives a gated pod this condition.
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated}}
		})
		c.addPod("large", cpu("2000"))
		c.start(setup{})
		c.settle()
		c.expectMessage("large", "The pod can never fit SchedulingQuota q: requests.cpu requested 2k, limit 2")
		c.expect(1, "gated", hasReason(corev1.PodReasonSchedulingGated))

		c.setQuota("q", `{hard: {requests.cpu: "2000"}}`)
		c.settle()
		c.expectMessage("large", "SchedulingQuota q is full: requests.cpu requested 2k, used 1, discounted 0, limit 2k")
		c.expectNeverUnschedulable()

		c.setQuota("q", `{hard: {requests.cpu: "2001"}}`)
		c.settle()
		c.expectMessage("large", "Insufficient cpu") // Now a larger node would help, and autoscalers are to know.
		c.expect(1, "large", hasReason(corev1.PodReasonUnschedulable))
	})
}

func TestPodsThatCannotBeWrittenDelayNoOtherAndAreTriedAgain(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		var mended atomic.Bool
		c.fail("patch", "oldest", func() error {
			if mended.Load() {
				return nil
			}
			return errForbidden
		})
		c.limitPods(0)
		c.addPod("oldest")
		c.settle()
		c.addPods("younger", 60)
		r := c.start(setup{})
		c.pass(10 * time.Second)
		c.expect(60, "younger", isWaiting)
		c.expect(0, "oldest", isWaiting)
		if !r.hasLogged("Could not tell a pod whether it waits for quota") {
			c.Error("the failure is not in the log")
		}

		mended.Store(true)
		c.pass(time.Minute)
		c.expect(1, "oldest", isWaiting)
	})
}

func TestAConditionNeverUndoesABinding(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		// Another scheduler binds the pod while the write is on its way.
		c.fail("patch", "pod", func() error {
			return c.bind(&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "pod"}, Target: corev1.ObjectReference{Name: "node0"}})
		})
		c.limitPods(0)
		c.addPod("pod")
		c.start(setup{})
		c.settle()
		c.expect(1, "pod", isBound)
		c.expect(0, "pod", isWaiting)
	})
}

func TestWithoutTheHooksAnUnschedulablePodIsRewrittenAsWaiting(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		c.addPods("burst", 5)
		c.start(setup{ownProgram: true, profiles: `[{schedulerName: lifeboat-scheduler, plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}}]`})
		c.settle()
		c.expect(1, "burst", isBound)
		c.expect(4, "burst", func(pod *corev1.Pod) bool {
			return isWaiting(pod) && strings.HasPrefix(scheduled(pod).Message, "SchedulingQuota q is full")
		})
	})
}
