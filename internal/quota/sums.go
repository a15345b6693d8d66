package quota

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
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

	used           corev1.ResourceList
	discounted     corev1.ResourceList
	discountedPods sets.Set[*entry]
	// sizes counts the pods that use each amount, so that the largest amount is known after a pod has gone.
	sizes map[size]int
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
	} else if old := ns.quotas[i]; old.quota.UID == q.UID && old.quota.Generation == q.Generation {
		old.quota = q // Only its status or metadata has changed.
		return
	}
	ns.quotas[i] = &quotaSums{
		quota:          q,
		limited:        slices.Sorted(slices.Values(quotav1.ResourceNames(q.Spec.Hard))),
		scopes:         Scopes(q),
		used:           corev1.ResourceList{},
		discounted:     corev1.ResourceList{},
		discountedPods: sets.New[*entry](),
		sizes:          map[size]int{},
	}
	for _, e := range ns.pods {
		ns.quotas[i].update(e, plus)
	}
}

func (l *Ledger) removeQuota(q *v1alpha1.SchedulingQuota) {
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

func (s *quotaSums) update(e *entry, sign sign) {
	if !usage.InScope(e.Pod, s.scopes) {
		return
	}
	sums := s.used
	if verdict.Discounts(s.quota.Spec.Discount, e.reason) {
		sums = s.discounted
		if sign == plus {
			s.discountedPods.Insert(e)
		} else {
			s.discountedPods.Delete(e)
		}
	}
	s.add(sums, e.resources(), sign)
	for _, name := range s.limited {
		amount := e.resources()[name]
		if key := (size{name, amount.MilliValue()}); sign == plus {
			s.sizes[key]++
		} else if s.sizes[key]--; s.sizes[key] == 0 {
			delete(s.sizes, key)
		}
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
