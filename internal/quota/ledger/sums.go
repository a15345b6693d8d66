package ledger

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// quotaSums are the running sums of one quota.
type quotaSums struct {
	quota   *v1alpha1.SchedulingQuota
	limited []corev1.ResourceName // sorted
	scopes  []corev1.ScopedResourceSelectorRequirement

	room
	discounted     corev1.ResourceList
	discountedPods sets.Set[*entry]
	owners         map[types.UID]*owner
	// usedAtDeletion has, for each terminating pod that is still charged, what its owner used when the pod was deleted.
	usedAtDeletion map[types.UID]corev1.ResourceList
	// unschedulable is what the namespace's unschedulable pods would use.
	unschedulable corev1.ResourceList
	// schedulers counts the running pods by their schedulerName, apart from those that belong to a node.
	schedulers map[string]int
	// sizes counts the pods that use each amount, so that the largest amount is known after a pod has gone.
	sizes map[size]int
	// snapshot is a copy of the sums that refusals share, or nil if the sums have changed since.
	snapshot *sumsSnapshot
}

type size struct {
	resource corev1.ResourceName
	milli    int64
}

// sign says whether a pod is added to the sums or subtracted from them.
type sign bool

const (
	plus  sign = true
	minus sign = false
)

// SetQuota adds a quota or records its new version.
func (l *Ledger) SetQuota(q *v1alpha1.SchedulingQuota) {
	ns := l.namespace(q.Namespace)
	l.changed.Insert(q.Namespace)
	i, found := ns.findQuota(q.Name)
	if !found {
		ns.quotas = slices.Insert(ns.quotas, i, nil)
	}
	old := ns.quotas[i]
	if found && old.quota.UID == q.UID && old.quota.Generation == q.Generation {
		old.quota = q // Only its status or metadata has changed.
		l.restoreReservations(old)
		return
	}
	s := newQuotaSums(q)
	for _, e := range ns.pods {
		s.update(e, plus)
	}
	for _, request := range ns.unschedulable {
		s.updateUnschedulable(request, plus)
	}
	ns.quotas[i] = s
	l.restoreReservations(s)
	if found && old.quota.UID == q.UID {
		l.inheritReservations(s, old)
	} else if l.reserving {
		l.reserveForUnseenLosses(s, reportedAsDiscounted(q))
	}
}

func newQuotaSums(q *v1alpha1.SchedulingQuota) *quotaSums {
	return &quotaSums{
		quota:          q,
		limited:        slices.Sorted(slices.Values(quotav1.ResourceNames(q.Spec.Hard))),
		scopes:         Scopes(q),
		room:           room{used: corev1.ResourceList{}, reservedFor: map[types.UID]corev1.ResourceList{}},
		discounted:     corev1.ResourceList{},
		unschedulable:  corev1.ResourceList{},
		discountedPods: sets.New[*entry](),
		owners:         map[types.UID]*owner{},
		usedAtDeletion: map[types.UID]corev1.ResourceList{},
		schedulers:     map[string]int{},
		sizes:          map[size]int{},
	}
}

// RemoveQuota records that a quota has been deleted.
func (l *Ledger) RemoveQuota(q *v1alpha1.SchedulingQuota) {
	ns := l.namespace(q.Namespace)
	if i, found := ns.findQuota(q.Name); found {
		ns.quotas = slices.Delete(ns.quotas, i, i+1)
		l.changed.Insert(q.Namespace)
	}
	l.deleteIfEmpty(q.Namespace)
}

func (ns *namespace) findQuota(name string) (int, bool) {
	return slices.BinarySearchFunc(ns.quotas, name, func(s *quotaSums, name string) int { return cmp.Compare(s.quota.Name, name) })
}

// charges reports whether a pod counts against the limit. The entry may be nil.
func (s *quotaSums) charges(e *entry) bool {
	return e != nil && usage.InScope(e.Pod, s.scopes) && !verdict.Discounts(s.quota.Spec.Discount, e.reason)
}

func (s *quotaSums) update(e *entry, sign sign) {
	if !usage.InScope(e.Pod, s.scopes) {
		return
	}
	s.snapshot = nil
	switch {
	case !verdict.Discounts(s.quota.Spec.Discount, e.reason):
		s.add(s.used, e.resources(), sign)
		s.updateOwner(e, sign)
	case sign == plus:
		s.add(s.discounted, e.resources(), plus)
		s.discountedPods.Insert(e)
	default:
		s.add(s.discounted, e.resources(), minus)
		s.discountedPods.Delete(e)
	}
	if e.Pod.DeletionTimestamp == nil && !verdict.BelongsToNode(e.Pod) {
		count(s.schedulers, e.Pod.Spec.SchedulerName, sign)
	}
	for _, name := range s.limited {
		amount := e.resources()[name]
		count(s.sizes, size{name, amount.MilliValue()}, sign)
	}
}

func count[K comparable](counts map[K]int, key K, sign sign) {
	if sign == plus {
		counts[key]++
	} else {
		counts[key]--
	}
	if counts[key] == 0 {
		delete(counts, key)
	}
}

func (s *quotaSums) add(sums, resources corev1.ResourceList, sign sign) {
	for _, name := range s.limited {
		amount, uses := resources[name]
		if !uses {
			continue
		}
		sum := sums[name].DeepCopy()
		if sign == plus {
			sum.Add(amount)
		} else {
			sum.Sub(amount)
		}
		sums[name] = sum
	}
}

// Scopes returns all the scopes that a pod must match for a quota to apply.
func Scopes(q *v1alpha1.SchedulingQuota) []corev1.ScopedResourceSelectorRequirement {
	scopes := usage.Scopes(q.Spec.Scopes, nil)
	if q.Spec.ScopeSelector != nil {
		for _, requirement := range q.Spec.ScopeSelector.MatchExpressions {
			scopes = append(scopes, corev1.ScopedResourceSelectorRequirement(requirement))
		}
	}
	return scopes
}
