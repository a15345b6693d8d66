package terminatingquota_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

func (c *cluster) expectCondition(conditionType, reason, words string) {
	c.Helper()
	c.settle()
	condition := meta.FindStatusCondition(c.status().Conditions, conditionType)
	if condition == nil || condition.Reason != reason || !strings.Contains(condition.Message, words) {
		c.Fatalf("the condition %s is %+v, want %s and %q", conditionType, condition, reason, words)
	}
}

func TestEachDiscountMode(t *testing.T) {
	stranded := v1alpha1.DiscountedPod{Name: "stranded", Node: "node0", Reason: v1alpha1.ReasonNodeDown}
	stopping := v1alpha1.DiscountedPod{Name: "stopping", Node: "node1", Reason: v1alpha1.ReasonTerminating}
	for mode, want := range map[string]struct {
		used, discounted string
		pods             []v1alpha1.DiscountedPod
	}{
		"Stranded":       {"pods: 2/3", "pods: 1", []v1alpha1.DiscountedPod{stranded}},
		"AllTerminating": {"pods: 1/3", "pods: 2", []v1alpha1.DiscountedPod{stopping, stranded}},
		"None":           {"pods: 3/3", "none", nil},
	} {
		t.Run(mode, func(t *testing.T) {
			inCluster(t, 2, func(c *cluster) {
				c.setQuota("q", `{hard: {pods: "3"}, discount: `+mode+`}`)
				c.addPod("running", onNode("node1"))
				for _, pod := range []v1alpha1.DiscountedPod{stranded, stopping} {
					c.addPod(pod.Name, onNode(pod.Node))
					c.terminate(pod.Name, time.Hour)
				}
				c.start(setup{})
				c.setDown("node0")
				c.settle()
				c.expectSums(want.used, want.discounted, 0)
				if diff := cmp.Diff(want.pods, c.status().DiscountedPods); diff != "" {
					c.Error(diff)
				}
			})
		})
	}
}

func TestAQuotaSaysWhetherItIsEnforced(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(5)
		c.addPod("ours")
		r := c.start(setup{})
		c.expectCondition(v1alpha1.ConditionObserved, "Counted", "")
		c.expectCondition(v1alpha1.ConditionEnforced, "Enforced", "")

		c.addPod("theirs", onNode("node0"), func(pod *corev1.Pod) { pod.Spec.SchedulerName = corev1.DefaultSchedulerName })
		c.expectCondition(v1alpha1.ConditionEnforced, v1alpha1.ReasonOtherScheduler, `whose schedulerName is "default-scheduler"`)
		if !r.hasLogged("A SchedulingQuota is not enforced") {
			c.Error("the log does not say so")
		}
		c.removePod("theirs")
		c.expectCondition(v1alpha1.ConditionEnforced, "Enforced", "")

		r.stop()
		c.start(setup{profiles: "[{plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, reserve: {disabled: [{name: TerminatingAwareQuota}]}}}]"})
		c.expectCondition(v1alpha1.ConditionEnforced, v1alpha1.ReasonPluginDisabled, "no profile of the scheduler runs TerminatingAwareQuota")
		c.addPod("unenforced")
		c.settle()
		c.expect(1, "unenforced", isBound)
	})
}

func TestAConditionWarnsOfANativeQuotaWithoutHeadroom(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		const headroom = v1alpha1.ConditionNativeQuotaHeadroom
		quotas := c.client.CoreV1().ResourceQuotas(namespace)
		native := func(limit string) *corev1.ResourceQuota {
			return &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "native"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(limit)}}}
		}
		c.setQuota("q", `{hard: {requests.cpu: "4"}}`)
		c.start(setup{})
		c.expectCondition(headroom, "Headroom", "")

		_, err := quotas.Create(c.Context(), native("4"), metav1.CreateOptions{})
		c.must(err)
		c.expectCondition(headroom, "NoHeadroom", "ResourceQuota native limits cpu to 4")

		_, err = quotas.Update(c.Context(), native("6"), metav1.UpdateOptions{})
		c.must(err)
		c.expectCondition(headroom, "Headroom", "")

		c.addPod("large", cpu("3"))
		c.expectCondition(headroom, "NoHeadroom", "with one more pod of 3 is 7")

		c.must(quotas.Delete(c.Context(), "native", metav1.DeleteOptions{}))
		c.expectCondition(headroom, "Headroom", "")
	})
}

func TestHeadroomIsUnknownWhileResourceQuotasCannotBeListed(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.client.PrependReactor("list", "resourcequotas", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errForbidden })
		c.limitPods(1)
		c.start(setup{})
		c.expectCondition(v1alpha1.ConditionNativeQuotaHeadroom, "NotRead", "")
	})
}

func TestOnlyTheLeaderWritesStatusAndOnlyWhenItChanges(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		c.addPod("running", onNode("node0"))
		c.addPod("waiting")
		r, err := c.startStandby(setup{})
		c.must(err)
		c.pass(time.Minute)
		if writes := c.quotas.countWrites() + c.writes(); writes > 0 {
			c.Fatalf("the standby sent %d writes", writes)
		}

		r.lead()
		c.settle()
		c.expectSums("pods: 1/1", "none", 1)
		writes := c.quotas.countWrites()
		c.updatePod("waiting", func(pod *corev1.Pod) { pod.Labels = map[string]string{"changes": "no sum"} })
		c.pass(time.Minute)
		if added := c.quotas.countWrites() - writes; added > 0 {
			c.Errorf("an unchanged status was written %d times", added)
		}
	})
}

func TestAStatusThatCouldNotBeWrittenIsWrittenLater(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.limitPods(1)
		r := c.start(setup{})
		c.quotas.failWith(errForbidden)
		c.addPod("pod")
		c.settle()
		if !r.hasLogged("Could not write the status") {
			c.Error("the failure is not in the log")
		}
		c.quotas.failWith(nil)
		c.pass(time.Minute)
		c.expectSums("pods: 1/1", "none", 0)
	})
}

func TestReservedRoomOutlivesThePodAndAFirstReplacementAndEndsOnTime(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.setQuota("q", `{hard: {pods: "1"}, reserveFor: 1m}`)
		c.addPod("stranded", onNode("node0"), ownedBy("job"))
		c.addPods("backlog", 3, priority(1))
		c.start(setup{})
		c.setDown("node0")
		until := time.Now().Add(time.Minute)
		c.terminate("stranded", time.Hour)
		c.settle()
		c.expectMessage("backlog-000", "used 0, discounted 1, limit 1; pods 1 reserved for Job job until "+until.UTC().Format(time.RFC3339))

		c.removePod("stranded")
		for _, name := range []string{"first", "second"} {
			c.addPod(name, ownedBy("job"))
			c.settle()
			c.expect(1, name, isBound)
			c.removePod(name)
			c.settle()
		}

		c.pass(time.Until(until) - time.Second)
		c.expect(0, "backlog", isBound)
		c.settle()
		c.expect(1, "backlog", isBound)
	})
}

func TestNoRoomIsReservedForAPodWithoutAController(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.limitPods(1)
		c.addPod("bare", onNode("node0"))
		c.addPod("waiting")
		c.start(setup{})
		c.setDown("node0")
		c.terminate("bare", time.Hour)
		c.settle()
		c.expect(1, "waiting", isBound)
	})
}

func TestNoReservationIsLostWhenManyOwnersHaveOneAndTheSchedulerIsReplaced(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		const owners = 600
		name := func(i int) string { return fmt.Sprintf("job%03d", i) }
		c.limitPods(owners)
		for i := range owners {
			c.addPod(name(i), onNode("deleted"), ownedBy(name(i)))
		}
		c.addPods("backlog", 5, priority(1))
		r := c.start(setup{})
		for i := range owners {
			c.removePod(name(i))
		}
		// The second successor has only what the first, which saw no loss itself, has written.
		for range 2 {
			c.settle()
			r.stop()
			r = c.start(setup{})
		}

		c.addPod("replacement", ownedBy(name(owners-1)))
		c.settle()

		c.expect(1, "replacement", isBound)
		c.expect(0, "backlog", isBound)
		if status := c.status(); len(status.Reservations) != 500 || status.Reserved.Pods().Value() != owners-1 {
			c.Errorf("the status lists %d reservations in full, and reserves %v", len(status.Reservations), status.Reserved)
		}
		c.pass(v1alpha1.DefaultReserveFor)
		c.expect(5, "backlog", isBound)
	})
}
