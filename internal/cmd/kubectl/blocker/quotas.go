package blocker

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Quotas are the quotas of both kinds.
type Quotas struct {
	ResourceQuotas   []corev1.ResourceQuota
	SchedulingQuotas []v1alpha1.SchedulingQuota
}

// ReadQuotas reads the quotas of a namespace, or of all for "". A failure becomes a warning.
func ReadQuotas(ctx context.Context, c *connection.Connection, namespace string) *Quotas {
	quotas := &Quotas{ResourceQuotas: c.ResourceQuotas(ctx, namespace)}
	if list, err := c.ListQuotas(ctx, namespace); err == nil {
		quotas.SchedulingQuotas = list.Items
	} else if !apierrors.IsNotFound(err) { // Without the scheduler there is no CRD.
		c.Warn("SchedulingQuotas are not shown: %v", err)
	}
	return quotas
}

// fullQuotas yields each quota that has no room for the replacements of some pods while
// those are still charged, with the pods that it covers.
func (qs *Quotas) fullQuotas(pods []*corev1.Pod, charged func(*v1alpha1.SchedulingQuota, *corev1.Pod) bool) iter.Seq2[Blocker, []*corev1.Pod] {
	byNamespace := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	needs := func(namespace string, covers func(*corev1.Pod) bool) (covered []*corev1.Pod, needed corev1.ResourceList) {
		for _, pod := range byNamespace[namespace] {
			if covers(pod) {
				covered, needed = append(covered, pod), quotav1.Add(needed, usage.Of(pod))
			}
		}
		return covered, quotav1.Add(needed, corev1.ResourceList{usage.ObjectCount: *resource.NewQuantity(int64(len(covered)), resource.DecimalSI)})
	}
	return func(yield func(Blocker, []*corev1.Pod) bool) {
		for i := range qs.ResourceQuotas {
			q := &qs.ResourceQuotas[i]
			if len(byNamespace[q.Namespace]) == 0 {
				continue
			}
			covered, needed := needs(q.Namespace, func(pod *corev1.Pod) bool {
				return usage.InScope(pod, usage.Scopes(q.Spec.Scopes, q.Spec.ScopeSelector))
			})
			counts := slices.Contains(verdict.Exceeded(needed, q.Status.Used, q.Status.Hard), usage.ObjectCount)
			if full := describeExceeded(needed, q.Status.Used, q.Status.Hard); full != "" && !yield(Blocker{Kind: "ResourceQuota", CountsObjects: counts, Message: fmt.Sprintf(
				"ResourceQuota %s is full (%s), so no replacement can be created until this pod is removed", q.Name, full)}, covered) {
				return
			}
		}
		for i := range qs.SchedulingQuotas {
			q := &qs.SchedulingQuotas[i]
			covered, needed := needs(q.Namespace, func(pod *corev1.Pod) bool {
				may, _ := verdict.UsesOurScheduler(pod)
				return may && charged(q, pod) && usage.InScope(pod, quota.Scopes(q))
			})
			if full := describeExceeded(needed, q.Status.Used, q.Spec.Hard); full != "" && !yield(Blocker{Kind: "SchedulingQuota", Message: fmt.Sprintf(
				"SchedulingQuota %s is full (%s), so a replacement waits while this pod is charged", q.Name, full)}, covered) {
				return
			}
		}
	}
}

// OfPod names the quotas that are too full for the replacement of a pod on a node that is down now.
func (qs *Quotas) OfPod(pod *corev1.Pod) (blockers []Blocker) {
	for b := range qs.fullQuotas([]*corev1.Pod{pod}, func(q *v1alpha1.SchedulingQuota, pod *corev1.Pod) bool {
		// On a down node the time does not matter.
		return !verdict.Discounts(q.Spec.Discount, verdict.DiscountReason(pod, verdict.NodeHealth{Down: true}, time.Time{}))
	}) {
		blockers = append(blockers, b)
	}
	return blockers
}

// TooFullFor returns, for each of some pods that are lost together, a quota that keeps its replacement until it is removed.
func (qs *Quotas) TooFullFor(pods []*corev1.Pod) map[*corev1.Pod]Blocker {
	full := map[*corev1.Pod]Blocker{}
	for b, covered := range qs.fullQuotas(pods, func(q *v1alpha1.SchedulingQuota, _ *corev1.Pod) bool {
		return !verdict.Discounts(q.Spec.Discount, v1alpha1.ReasonNodeDown)
	}) {
		for _, pod := range covered {
			if !full[pod].CountsObjects {
				full[pod] = b
			}
		}
	}
	return full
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
