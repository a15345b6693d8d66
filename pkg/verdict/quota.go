package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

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
