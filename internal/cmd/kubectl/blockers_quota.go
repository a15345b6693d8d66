package kubectl

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func (o *obstacles) fullNativeQuotas(pod *corev1.Pod) []blocker {
	var blockers []blocker
	for i := range o.resourceQuotas {
		q := &o.resourceQuotas[i]
		if q.Namespace != pod.Namespace || !usage.InScope(pod, usage.Scopes(q.Spec.Scopes, q.Spec.ScopeSelector)) {
			continue
		}
		needed := usage.Of(pod)
		needed[usage.ObjectCount] = *resource.NewQuantity(1, resource.DecimalSI)
		if full := describeExceeded(needed, q.Status.Used, q.Status.Hard); full != "" {
			blockers = append(blockers, blocker{Kind: "ResourceQuota", Message: fmt.Sprintf("ResourceQuota %s is full (%s), so no replacement can be created until this pod is removed", q.Name, full)})
		}
	}
	return blockers
}

func (o *obstacles) fullQuotas(pod *corev1.Pod) []blocker {
	reason := verdict.DiscountReason(pod, verdict.NodeHealth{Down: true}, time.Time{}) // On a down node the time does not matter.
	var blockers []blocker
	for i := range o.quotas {
		q := &o.quotas[i]
		if may, _ := verdict.UsesOurScheduler(pod); !may || q.Namespace != pod.Namespace || verdict.Discounts(q.Spec.Discount, reason) || !usage.InScope(pod, quota.Scopes(q)) {
			continue
		}
		if full := describeExceeded(usage.Of(pod), q.Status.Used, q.Spec.Hard); full != "" {
			blockers = append(blockers, blocker{Kind: "SchedulingQuota", Message: fmt.Sprintf("SchedulingQuota %s is full (%s), so a replacement waits while this pod is charged", q.Name, full)})
		}
	}
	return blockers
}

// describeExceeded names the limits that a request would pass. It is empty if the request fits.
func describeExceeded(requested, used, hard corev1.ResourceList) string {
	var full []string
	for _, name := range verdict.Exceeded(requested, used, hard) {
		have, limit := used[name], hard[name]
		full = append(full, fmt.Sprintf("%s: %s of %s", name, have.String(), limit.String()))
	}
	return strings.Join(full, ", ")
}
