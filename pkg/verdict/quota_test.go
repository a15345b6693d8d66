package verdict

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// resourceList reads "cpu=1 memory=1Gi".
func resourceList(amounts string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for field := range strings.FieldsSeq(amounts) {
		name, amount, _ := strings.Cut(field, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func TestExceeded(t *testing.T) {
	for name, tc := range map[string]struct {
		requested, used, hard string
		want                  []corev1.ResourceName
	}{
		"a request may reach the limit":          {"cpu=500m", "cpu=1500m", "cpu=2", nil},
		"a request may not pass the limit":       {"cpu=501m", "cpu=1500m", "cpu=2", []corev1.ResourceName{"cpu"}},
		"a limit of zero refuses any request":    {"pods=1", "", "pods=0", []corev1.ResourceName{"pods"}},
		"a resource with no limit never counts":  {"memory=1Ti", "memory=1Ti", "cpu=1", nil},
		"an unrequested resource never counts":   {"pods=1", "cpu=3", "cpu=2 pods=1", nil},
		"a request of zero never counts":         {"cpu=0", "cpu=3", "cpu=2", nil},
		"amounts beyond 64 bits do not overflow": {"memory=9000000000000000000000", "memory=1", "memory=9000000000000000000000", []corev1.ResourceName{"memory"}},
		"all exceeded resources are named, sorted": {
			"pods=1 memory=1Gi limits.cpu=1 cpu=1", "pods=1 memory=1 cpu=1", "pods=1 memory=1Gi limits.cpu=1 cpu=1", []corev1.ResourceName{"cpu", "memory", "pods"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			requested := resourceList(tc.requested)
			if diff := cmp.Diff(tc.want, Exceeded(requested, resourceList(tc.used), resourceList(tc.hard))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(resourceList(tc.requested), requested); diff != "" {
				t.Errorf("the request was modified:\n%s", diff)
			}
		})
	}
}

func TestTaken(t *testing.T) {
	for name, tc := range map[string]struct{ requested, used, reserved, own, want string }{
		"with no reservation, what is used is taken":      {"cpu=1", "cpu=2", "", "", "cpu=2"},
		"another owner's reservation is taken":            {"cpu=1", "cpu=2", "cpu=1", "", "cpu=3"},
		"a request within its reservation yields to none": {"cpu=1", "cpu=2", "cpu=5", "cpu=1", "cpu=2"},
		"a larger request yields to the other owners'":    {"cpu=2", "cpu=2", "cpu=5", "cpu=1", "cpu=6"},
		"each resource is judged by itself":               {"cpu=1 pods=2", "", "cpu=3 pods=3", "cpu=1 pods=1", "pods=2"},
	} {
		got := Taken(resourceList(tc.requested), resourceList(tc.used), resourceList(tc.reserved), resourceList(tc.own))
		if diff := cmp.Diff(resourceList(tc.want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestDiscountReason(t *testing.T) {
	overdue := oldPod(terminatingUntil(now.Add(-time.Second)))
	for name, tc := range map[string]struct {
		pod  *corev1.Pod
		node NodeHealth
		want v1alpha1.DiscountReason
	}{
		"a pod that is not terminating has none":  {oldPod(), NodeHealth{Gone: true, Down: true, Silent: true}, ""},
		"a deleted node comes first":              {overdue, NodeHealth{Gone: true, Down: true, Silent: true}, v1alpha1.ReasonNodeGone},
		"a down node comes before a silent one":   {overdue, NodeHealth{Down: true, Silent: true}, v1alpha1.ReasonNodeDown},
		"a silent node comes before the deadline": {overdue, NodeHealth{Silent: true}, v1alpha1.ReasonNodeSilent},
		"the deadline counts from its instant":    {oldPod(terminatingUntil(now)), NodeHealth{}, v1alpha1.ReasonDeadlinePassed},
		"before that a pod is only terminating":   {oldPod(terminating), NodeHealth{}, v1alpha1.ReasonTerminating},
	} {
		t.Run(name, func(t *testing.T) {
			if got := DiscountReason(tc.pod, tc.node, now); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestDiscounts(t *testing.T) {
	stranded := []v1alpha1.DiscountReason{v1alpha1.ReasonNodeGone, v1alpha1.ReasonNodeDown, v1alpha1.ReasonNodeSilent, v1alpha1.ReasonDeadlinePassed}
	all := append([]v1alpha1.DiscountReason{v1alpha1.ReasonTerminating}, stranded...)
	for name, tc := range map[string]struct {
		mode v1alpha1.Discount
		want []v1alpha1.DiscountReason
	}{
		"Stranded charges a pod that is only terminating": {v1alpha1.DiscountStranded, stranded},
		"no mode means Stranded":                          {"", stranded},
		"AllTerminating accepts every reason":             {v1alpha1.DiscountAllTerminating, all},
		"None charges every pod":                          {v1alpha1.DiscountNone, nil},
		"an unknown mode charges every pod":               {"Later", nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []v1alpha1.DiscountReason
			for _, reason := range append([]v1alpha1.DiscountReason{""}, all...) {
				if Discounts(tc.mode, reason) {
					got = append(got, reason)
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestUsesOurScheduler(t *testing.T) {
	for name, tc := range map[string]struct {
		schedulerName, refusal string
		may, surely            bool
	}{
		"our default name is ours":                      {SchedulerName, "", true, true},
		"another name may be a renamed profile":         {"batch", corev1.PodReasonUnschedulable, true, false},
		"the default scheduler is not ours":             {corev1.DefaultSchedulerName, corev1.PodReasonUnschedulable, false, false},
		"our plugin can serve in the default scheduler": {corev1.DefaultSchedulerName, v1alpha1.PodReasonWaitingForQuota, true, true},
	} {
		pod := oldPod()
		pod.Spec.SchedulerName = tc.schedulerName
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: tc.refusal}}
		if may, surely := UsesOurScheduler(pod); may != tc.may || surely != tc.surely {
			t.Errorf("%s: got %t and %t", name, may, surely)
		}
	}
}
