package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Balance is a copy of one quota's sums. Both lists have every limited resource.
type Balance struct {
	Quota      *v1alpha1.SchedulingQuota
	Used       corev1.ResourceList
	Discounted corev1.ResourceList
	// Largest is the most that one pod uses of each resource.
	Largest corev1.ResourceList
	// DiscountedPods are sorted by name.
	DiscountedPods []v1alpha1.DiscountedPod
}

// Namespaces returns the namespaces that have a quota, sorted.
func (l *Ledger) Namespaces() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.namespaces)), func(name string) bool { return !l.HasQuota(name) })
}

// Balances returns the sums of a namespace's quotas, by name.
func (l *Ledger) Balances(namespace string) []Balance {
	ns := l.namespaces[namespace]
	if ns == nil {
		return nil
	}
	balances := make([]Balance, len(ns.accounts))
	for i, a := range ns.accounts {
		balances[i] = a.balance()
	}
	return balances
}

func (a *account) balance() Balance {
	b := Balance{Quota: a.quota, Used: corev1.ResourceList{}, Discounted: corev1.ResourceList{}, Largest: corev1.ResourceList{}}
	for _, name := range a.limited {
		b.Used[name], b.Discounted[name] = a.used[name].DeepCopy(), a.discounted[name].DeepCopy()
	}
	for size := range a.sizes {
		if largest := b.Largest[size.resource]; size.milli > largest.MilliValue() {
			b.Largest[size.resource] = *resource.NewMilliQuantity(size.milli, a.quota.Spec.Hard[size.resource].Format)
		}
	}
	for e := range a.discountedPods {
		b.DiscountedPods = append(b.DiscountedPods, v1alpha1.DiscountedPod{Name: e.Pod.Name, Node: e.node, Reason: e.reason})
	}
	slices.SortFunc(b.DiscountedPods, func(a, b v1alpha1.DiscountedPod) int { return cmp.Compare(a.Name, b.Name) })
	return b
}

// Summary puts the sums into words.
func (b Balance) Summary() v1alpha1.Summary {
	var used, discounted []string
	for _, name := range slices.Sorted(maps.Keys(b.Used)) {
		used = append(used, fmt.Sprintf("%s: %s/%s", name, format(b.Used, name), format(b.Quota.Spec.Hard, name)))
		if amount := b.Discounted[name]; !amount.IsZero() {
			discounted = append(discounted, fmt.Sprintf("%s: %s", name, format(b.Discounted, name)))
		}
	}
	return v1alpha1.Summary{Used: strings.Join(used, ", "), Discounted: cmp.Or(strings.Join(discounted, ", "), "none")}
}
