package blocker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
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
	if list, err := c.SchedulingQuotas(ctx, namespace); err == nil {
		quotas.SchedulingQuotas = list
	} else if !apierrors.IsNotFound(err) { // Without the scheduler there is no CRD.
		c.Warn("SchedulingQuotas are not shown: %v", err)
	}
	return quotas
}

// fullQuota is a quota that has no room for the replacements of the pods that it covers.
type fullQuota struct {
	blocker Blocker
	covered []*corev1.Pod
}

// fullQuotas returns the quotas that have no room for the replacements of some pods while those
// are still charged. A ResourceQuota always charges them, and a SchedulingQuota if charged says so.
func (qs *Quotas) fullQuotas(pods []*corev1.Pod, charged func(*v1alpha1.SchedulingQuota, *corev1.Pod) bool) []fullQuota {
	byNamespace := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	var full []fullQuota
	for i := range qs.ResourceQuotas {
		q := &qs.ResourceQuotas[i]
		if len(byNamespace[q.Namespace]) == 0 {
			continue
		}
		covered, needed := sumUsage(byNamespace[q.Namespace], func(pod *corev1.Pod) bool {
			return usage.InScope(pod, usage.Scopes(q.Spec.Scopes, q.Spec.ScopeSelector))
		})
		if exceeded := describeExceeded(needed, q.Status.Used, q.Status.Hard); exceeded != "" {
			full = append(full, fullQuota{covered: covered, blocker: Blocker{
				Kind:          "ResourceQuota",
				Message:       fmt.Sprintf("ResourceQuota %s is full (%s), so no replacement can be created until this pod is removed", q.Name, exceeded),
				CountsObjects: slices.Contains(verdict.Exceeded(needed, q.Status.Used, q.Status.Hard), usage.ObjectCount),
			}})
		}
	}
	for i := range qs.SchedulingQuotas {
		q := &qs.SchedulingQuotas[i]
		covered, needed := sumUsage(byNamespace[q.Namespace], func(pod *corev1.Pod) bool {
			mayUseOurs, _ := verdict.UsesOurScheduler(pod)
			return mayUseOurs && charged(q, pod) && usage.InScope(pod, ledger.Scopes(q))
		})
		if exceeded := describeExceeded(needed, q.Status.Used, q.Spec.Hard); exceeded != "" {
			full = append(full, fullQuota{covered: covered, blocker: Blocker{
				Kind:    "SchedulingQuota",
				Message: fmt.Sprintf("SchedulingQuota %s is full (%s), so a replacement waits while this pod is charged", q.Name, exceeded),
			}})
		}
	}
	return full
}

// sumUsage returns the pods for which covers is true, and their usage, including count/pods.
func sumUsage(pods []*corev1.Pod, covers func(*corev1.Pod) bool) (covered []*corev1.Pod, sum corev1.ResourceList) {
	for _, pod := range pods {
		if covers(pod) {
			covered, sum = append(covered, pod), quotav1.Add(sum, usage.Of(pod))
		}
	}
	return covered, quotav1.Add(sum, corev1.ResourceList{usage.ObjectCount: *resource.NewQuantity(int64(len(covered)), resource.DecimalSI)})
}

// OfPod returns a Blocker for each quota that is too full for the replacement of a pod on a node that is down now.
func (qs *Quotas) OfPod(pod *corev1.Pod) (blockers []Blocker) {
	charged := func(q *v1alpha1.SchedulingQuota, pod *corev1.Pod) bool {
		// On a down node the time does not matter.
		return !verdict.Discounts(q.Spec.Discount, verdict.DiscountReason(pod, verdict.NodeHealth{Down: true}, time.Time{}))
	}
	for _, full := range qs.fullQuotas([]*corev1.Pod{pod}, charged) {
		blockers = append(blockers, full.blocker)
	}
	return blockers
}

// TooFullFor takes pods that are lost together. For each, it returns a quota that blocks its
// replacement until the pod is removed, if there is one. It prefers a quota that counts objects.
func (qs *Quotas) TooFullFor(pods []*corev1.Pod) map[*corev1.Pod]Blocker {
	charged := func(q *v1alpha1.SchedulingQuota, _ *corev1.Pod) bool {
		return !verdict.Discounts(q.Spec.Discount, v1alpha1.ReasonNodeDown)
	}
	blockers := map[*corev1.Pod]Blocker{}
	for _, full := range qs.fullQuotas(pods, charged) {
		for _, pod := range full.covered {
			if !blockers[pod].CountsObjects {
				blockers[pod] = full.blocker
			}
		}
	}
	return blockers
}

// describeExceeded names the limits that a request would exceed. It is empty if the request fits.
func describeExceeded(requested, used, hard corev1.ResourceList) string {
	var full []string
	for _, name := range verdict.Exceeded(requested, used, hard) {
		have, limit := used[name], hard[name]
		full = append(full, fmt.Sprintf("%s: %s of %s", name, have.String(), limit.String()))
	}
	return strings.Join(full, ", ")
}
