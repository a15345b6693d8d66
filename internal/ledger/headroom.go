package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"lifeboat.dev/lifeboat/internal/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// NoHeadroom says, for each limit of a native quota that would refuse a
// replacement pod before the scheduler saw it, why it would. That is so if it is
// used up, or is no looser than the SchedulingQuota's limit on the same pods.
// The quota may be nil.
func NoHeadroom(q *v1alpha1.SchedulingQuota, native *corev1.ResourceQuota) []string {
	ours := corev1.ResourceList{}
	if scopes := usage.Scopes(native.Spec.Scopes, native.Spec.ScopeSelector); q != nil && (len(scopes) == 0 || equality.Semantic.DeepEqual(scopes, Scopes(q))) {
		for name, limit := range q.Spec.Hard {
			ours[canonical(name)] = limit
		}
	}
	var reasons []string
	for _, name := range slices.Sorted(maps.Keys(native.Spec.Hard)) {
		hard, used := native.Spec.Hard[name], native.Status.Used[name]
		limit, limited := ours[canonical(name)]
		switch {
		case !usage.LimitsPods(name) || hard.IsZero(): // A ban frees nothing when a pod goes.
		case limited && hard.Cmp(limit) <= 0:
			reasons = append(reasons, fmt.Sprintf("ResourceQuota %s limits %s to %s, no more than the SchedulingQuota does", native.Name, name, hard.String()))
		case used.Cmp(hard) >= 0:
			reasons = append(reasons, fmt.Sprintf("ResourceQuota %s has used up %s (%s of %s)", native.Name, name, used.String(), hard.String()))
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
