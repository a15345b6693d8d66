package ledger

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

const maxReservationsInFull = 500

// Totals is a copy of one quota's sums. Used and Discounted have every limited resource.
type Totals struct {
	Quota      *v1alpha1.SchedulingQuota
	Used       corev1.ResourceList
	Discounted corev1.ResourceList
	// Largest is the most that one pod uses of each resource.
	Largest corev1.ResourceList
	// DiscountedPods are sorted by name.
	DiscountedPods []v1alpha1.DiscountedPod
	// Reserved has only the resources of which some is kept.
	Reserved corev1.ResourceList
	// Reservations are the first ones by their owner's name, and MoreReservations all others.
	Reservations     []v1alpha1.Reservation
	MoreReservations []v1alpha1.ReservationGroup
	// Schedulers counts the running pods by their schedulerName.
	Schedulers map[string]int
}

// Totals returns the sums of a namespace's quotas, sorted by name.
func (l *Ledger) Totals(namespace string) []Totals {
	ns := l.namespaces[namespace]
	if ns == nil {
		return nil
	}
	all := make([]Totals, len(ns.quotas))
	for i, s := range ns.quotas {
		all[i] = s.totals()
	}
	return all
}

func (s *quotaSums) totals() Totals {
	t := Totals{Quota: s.quota, Used: corev1.ResourceList{}, Discounted: corev1.ResourceList{}, Largest: corev1.ResourceList{}}
	t.Reserved, t.Schedulers = s.reserved.DeepCopy(), maps.Clone(s.schedulers)
	reservations := s.reservations()
	t.Reservations = firstNamed(reservations, maxReservationsInFull)
	t.MoreReservations = groupReservations(reservations[len(t.Reservations):])
	for _, name := range s.limited {
		t.Used[name], t.Discounted[name] = s.used[name].DeepCopy(), s.discounted[name].DeepCopy()
	}
	for size := range s.sizes {
		if largest := t.Largest[size.resource]; size.milli > largest.MilliValue() {
			t.Largest[size.resource] = *resource.NewMilliQuantity(size.milli, s.quota.Spec.Hard[size.resource].Format)
		}
	}
	for e := range s.discountedPods {
		t.DiscountedPods = append(t.DiscountedPods, v1alpha1.DiscountedPod{Name: e.Pod.Name, Node: e.node, Reason: e.reason})
	}
	slices.SortFunc(t.DiscountedPods, func(a, b v1alpha1.DiscountedPod) int { return cmp.Compare(a.Name, b.Name) })
	return t
}

// Summary puts the sums into words.
func (t Totals) Summary() v1alpha1.Summary {
	var used, discounted []string
	for _, name := range slices.Sorted(maps.Keys(t.Used)) {
		used = append(used, fmt.Sprintf("%s: %s/%s", name, format(t.Used, name), format(t.Quota.Spec.Hard, name)))
		if amount := t.Discounted[name]; !amount.IsZero() {
			discounted = append(discounted, fmt.Sprintf("%s: %s", name, format(t.Discounted, name)))
		}
	}
	return v1alpha1.Summary{Used: strings.Join(used, ", "), Discounted: cmp.Or(strings.Join(discounted, ", "), "none")}
}

func format(list corev1.ResourceList, name corev1.ResourceName) string {
	amount := list[name].DeepCopy()
	return amount.String()
}

func formatAll(list corev1.ResourceList) string {
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		amounts = append(amounts, fmt.Sprintf("%s %s", name, format(list, name)))
	}
	return strings.Join(amounts, ", ")
}
