package verdict

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// SchedulerName is the name of Lifeboat's scheduler program, and the default name of its profile.
const SchedulerName = "lifeboat-scheduler"

// UsesOurScheduler reports whether a pod's scheduler may be Lifeboat's, and whether
// it surely is. A profile can have any name, so apart from the default name, only a
// SchedulingQuota's refusal is proof.
func UsesOurScheduler(pod *corev1.Pod) (may, surely bool) {
	surely = pod.Spec.SchedulerName == SchedulerName || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == v1alpha1.PodReasonWaitingForQuota
	})
	return surely || pod.Spec.SchedulerName != corev1.DefaultSchedulerName, surely
}

// Exceeded returns, sorted, the resources whose limit in hard would be passed if
// requested were added to used. As in a ResourceQuota, a resource of which
// nothing is requested never counts, even if it is over its limit already.
func Exceeded(requested, used, hard corev1.ResourceList) []corev1.ResourceName {
	var names []corev1.ResourceName
	for name, limit := range hard {
		total := requested[name].DeepCopy()
		if total.IsZero() {
			continue
		}
		if total.Add(used[name]); total.Cmp(limit) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Taken returns how much of a SchedulingQuota a request finds taken: what is used,
// and what is reserved for other owners. Own is the part of reserved that is kept
// for the request's owner. A request within that part yields to no reservation, or
// reservations that add up to more than a lowered limit would block each other.
func Taken(requested, used, reserved, own corev1.ResourceList) corev1.ResourceList {
	if len(reserved) == 0 {
		return used
	}
	taken := make(corev1.ResourceList, len(reserved))
	maps.Copy(taken, used)
	for name, amount := range reserved {
		if kept := own[name]; kept.Cmp(requested[name]) < 0 {
			sum := used[name].DeepCopy()
			sum.Add(amount)
			sum.Sub(kept)
			taken[name] = sum
		}
	}
	return taken
}

// NodeHealth is what a discount depends on in a pod's node. The zero value is a healthy node.
type NodeHealth struct {
	Gone, Down, Silent bool
}

// Reserves reports whether a controller keeps the room of a pod that stops being charged on such a node.
func (h NodeHealth) Reserves() bool { return h.Gone || h.Down || h.Silent }

// DiscountReason returns why a SchedulingQuota may leave a bound pod out of its
// sums. It is empty unless the pod is terminating.
func DiscountReason(pod *corev1.Pod, node NodeHealth, now time.Time) v1alpha1.DiscountReason {
	switch {
	case pod.DeletionTimestamp == nil:
		return ""
	case node.Gone:
		return v1alpha1.ReasonNodeGone
	case node.Down:
		return v1alpha1.ReasonNodeDown
	case node.Silent:
		return v1alpha1.ReasonNodeSilent
	case !now.Before(pod.DeletionTimestamp.Time):
		return v1alpha1.ReasonDeadlinePassed
	}
	return v1alpha1.ReasonTerminating
}

// Discounts reports whether a SchedulingQuota in that mode leaves out a pod with
// that reason. An unknown mode charges every pod.
func Discounts(mode v1alpha1.Discount, reason v1alpha1.DiscountReason) bool {
	switch mode {
	case v1alpha1.DiscountAllTerminating:
		return reason != ""
	case v1alpha1.DiscountStranded, "":
		return reason != "" && reason != v1alpha1.ReasonTerminating
	}
	return false
}
