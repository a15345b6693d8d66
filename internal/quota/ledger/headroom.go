package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"lifeboat.dev/lifeboat/internal/quota/usage"
)

// NoHeadroom describes each limit of a native quota that would refuse a replacement
// pod before the scheduler saw it. Such a limit is used up, or it covers the
// SchedulingQuota's pods and could not take the largest of them once the
// SchedulingQuota is full. With empty totals, only the first kind is found.
func (t Totals) NoHeadroom(native *corev1.ResourceQuota) []string {
	limits, largest := corev1.ResourceList{}, corev1.ResourceList{}
	if scopes := usage.Scopes(native.Spec.Scopes, native.Spec.ScopeSelector); t.Quota != nil && (len(scopes) == 0 || equality.Semantic.DeepEqual(scopes, Scopes(t.Quota))) {
		for name, limit := range t.Quota.Spec.Hard {
			limits[canonical(name)], largest[canonical(name)] = limit, t.Largest[name]
		}
	}
	var reasons []string
	for _, name := range slices.Sorted(maps.Keys(native.Spec.Hard)) {
		hard, used, pod := native.Spec.Hard[name], native.Status.Used[name], largest[canonical(name)]
		limit, limited := limits[canonical(name)]
		needed := limit.DeepCopy()
		needed.Add(pod)
		switch {
		case !usage.LimitsPods(name) || hard.IsZero(): // A limit of zero forbids the resource, so no pod is using it.
		case limited && hard.Cmp(limit) <= 0:
			reasons = append(reasons, fmt.Sprintf("ResourceQuota %s limits %s to %s, no more than the SchedulingQuota does", native.Name, name, hard.String()))
		case used.Cmp(hard) >= 0:
			reasons = append(reasons, fmt.Sprintf("ResourceQuota %s has used up %s (%s of %s)", native.Name, name, used.String(), hard.String()))
		case limited && hard.Cmp(needed) < 0:
			reasons = append(reasons, fmt.Sprintf("ResourceQuota %s limits %s to %s, and the SchedulingQuota's limit with one more pod of %s is %s", native.Name, name, hard.String(), pod.String(), needed.String()))
		}
	}
	return reasons
}

// canonical gives one name to the keys that limit the same thing.
func canonical(name corev1.ResourceName) corev1.ResourceName {
	if name == usage.ObjectCount {
		return corev1.ResourcePods
	}
	return corev1.ResourceName(strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix))
}
