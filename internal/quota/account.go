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

// account holds the sums of one quota.
type account struct {
	quota   *v1alpha1.SchedulingQuota
	limited []corev1.ResourceName // sorted
	scopes  []corev1.ScopedResourceSelectorRequirement

	used           corev1.ResourceList
	discounted     corev1.ResourceList
	discountedPods sets.Set[*entry]
	// sizes counts the pods that use each amount, which tells the largest.
	sizes map[size]int
}

type size struct {
	resource corev1.ResourceName
	milli    int64
}

type side bool

const (
	debit  side = true
	credit side = false
)

// SetQuota adds a quota or takes up its new version.
func (l *Ledger) SetQuota(q *v1alpha1.SchedulingQuota) {
	ns := l.namespace(q.Namespace)
	l.changed.Insert(q.Namespace)
	i, found := ns.findAccount(q.Name)
	if !found {
		ns.accounts = slices.Insert(ns.accounts, i, nil)
	} else if old := ns.accounts[i]; old.quota.UID == q.UID && old.quota.Generation == q.Generation {
		old.quota = q // Only its status or metadata has changed.
		return
	}
	ns.accounts[i] = &account{
		quota:          q,
		limited:        slices.Sorted(slices.Values(quotav1.ResourceNames(q.Spec.Hard))),
		scopes:         Scopes(q),
		used:           corev1.ResourceList{},
		discounted:     corev1.ResourceList{},
		discountedPods: sets.New[*entry](),
		sizes:          map[size]int{},
	}
	for _, e := range ns.pods {
		ns.accounts[i].post(e, debit)
	}
}

// RemoveQuota drops a quota.
func (l *Ledger) RemoveQuota(q *v1alpha1.SchedulingQuota) {
	ns := l.namespace(q.Namespace)
	if i, found := ns.findAccount(q.Name); found {
		ns.accounts = slices.Delete(ns.accounts, i, i+1)
		l.changed.Insert(q.Namespace)
	}
	l.tidy(q.Namespace)
}

func (ns *namespace) findAccount(name string) (int, bool) {
	return slices.BinarySearchFunc(ns.accounts, name, func(a *account, name string) int { return cmp.Compare(a.quota.Name, name) })
}

func (a *account) post(e *entry, side side) {
	if !usage.InScope(e.Pod, a.scopes) {
		return
	}
	sums := a.used
	if verdict.Discounts(a.quota.Spec.Discount, e.reason) {
		sums = a.discounted
		if side == debit {
			a.discountedPods.Insert(e)
		} else {
			a.discountedPods.Delete(e)
		}
	}
	a.add(sums, e.resources(), side)
	for _, name := range a.limited {
		amount := e.resources()[name]
		if key := (size{name, amount.MilliValue()}); side == debit {
			a.sizes[key]++
		} else if a.sizes[key]--; a.sizes[key] == 0 {
			delete(a.sizes, key)
		}
	}
}

func (a *account) add(sums, resources corev1.ResourceList, side side) {
	for _, name := range a.limited {
		amount, uses := resources[name]
		if !uses {
			continue
		}
		sum := sums[name].DeepCopy()
		if side == debit {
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
