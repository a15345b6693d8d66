package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// quotaSet is the quotas of a cluster, or of some files.
type quotaSet struct {
	// source says where they were looked for.
	source           string
	resourceQuotas   []corev1.ResourceQuota
	schedulingQuotas []v1alpha1.SchedulingQuota
	// otherKinds are the kinds of the other objects in the files.
	otherKinds []string
}

// conversion is the result of converting one ResourceQuota.
type conversion struct {
	// schedulingQuota is nil if the ResourceQuota stays as it is.
	schedulingQuota *v1alpha1.SchedulingQuota
	// resourceQuota is the ResourceQuota as it is to be applied.
	resourceQuota *corev1.ResourceQuota
	// notes say what was done with each limit.
	notes []string
	// warnings are what the user should know before applying the result.
	warnings []string
}

// convertQuotas converts the ResourceQuotas of those names, or all of them. It leaves its input unchanged.
func convertQuotas(in *quotaSet, names []string, headroom headroomPercent) ([]conversion, error) {
	var conversions []conversion
	namespaces := in.byNamespace()
	after := map[string][]*corev1.ResourceQuota{} // By namespace, once the output is applied.
	for i := range in.resourceQuotas {
		rq := &in.resourceQuotas[i]
		if len(names) == 0 || slices.Contains(names, rq.Name) {
			c, err := convertQuota(rq, namespaces[rq.Namespace].existingSchedulingQuota(rq), headroom)
			if err != nil {
				return nil, fmt.Errorf("ResourceQuota %s: %w", quotaName(rq), err)
			}
			conversions, rq = append(conversions, c), c.resourceQuota
		}
		after[rq.Namespace] = append(after[rq.Namespace], rq)
	}
	for i := range conversions {
		conversions[i].checkHeadroom(after[conversions[i].resourceQuota.Namespace])
	}
	return conversions, nil
}

// namespaceQuotas is the quotas of one namespace.
type namespaceQuotas struct {
	resourceQuotaNames []string
	schedulingQuotas   []*v1alpha1.SchedulingQuota
}

func (in *quotaSet) byNamespace() map[string]namespaceQuotas {
	namespaces := map[string]namespaceQuotas{}
	for _, rq := range in.resourceQuotas {
		n := namespaces[rq.Namespace]
		n.resourceQuotaNames = append(n.resourceQuotaNames, rq.Name)
		namespaces[rq.Namespace] = n
	}
	for i, q := range in.schedulingQuotas {
		n := namespaces[q.Namespace]
		n.schedulingQuotas = append(n.schedulingQuotas, &in.schedulingQuotas[i])
		namespaces[q.Namespace] = n
	}
	return namespaces
}

// existingSchedulingQuota returns the SchedulingQuota that a ResourceQuota already has, or nil. It is the one
// of the same name, or else one that was written by hand to put some of the same limits on the same pods.
func (n namespaceQuotas) existingSchedulingQuota(rq *corev1.ResourceQuota) *v1alpha1.SchedulingQuota {
	var byHand *v1alpha1.SchedulingQuota
	for _, q := range n.schedulingQuotas {
		switch {
		case q.Name == rq.Name:
			return q
		case byHand == nil && !slices.Contains(n.resourceQuotaNames, q.Name) && sameScopes(rq, q) && haveCommonLimit(rq.Spec.Hard, q.Spec.Hard):
			byHand = q
		}
	}
	return byHand
}

func sameScopes(rq *corev1.ResourceQuota, q *v1alpha1.SchedulingQuota) bool {
	asSet := func(scopes []corev1.ScopedResourceSelectorRequirement) sets.Set[string] {
		set := sets.New[string]()
		for _, scope := range scopes {
			set.Insert(fmt.Sprint(scope.ScopeName, " ", scope.Operator, slices.Sorted(slices.Values(scope.Values))))
		}
		return set
	}
	return asSet(usage.Scopes(rq.Spec.Scopes, rq.Spec.ScopeSelector)).Equal(asSet(ledger.Scopes(q)))
}

// convertQuota converts one ResourceQuota. If it has a SchedulingQuota already, that stays as it is.
func convertQuota(rq *corev1.ResourceQuota, existing *v1alpha1.SchedulingQuota, headroom headroomPercent) (conversion, error) {
	before, err := limitsBeforeHeadroom(rq)
	if err != nil {
		return conversion{}, err
	}
	c := conversion{resourceQuota: rq.DeepCopy()}
	switch {
	case existing == nil:
		if len(before) > 0 {
			c.warn("was converted before, so the limits are taken from its annotation %s", limitsAnnotation)
		}
		before = withLowered(rq.Spec.Hard, before)
		spec, err := schedulingSpec(rq.Spec, before)
		if err != nil {
			c.warn("stays as it is, because %v", err)
			return c, nil
		}
		// Labels are not copied: with them, Helm or Argo CD would take the new object for one of theirs.
		c.schedulingQuota = &v1alpha1.SchedulingQuota{ObjectMeta: metav1.ObjectMeta{Namespace: rq.Namespace, Name: rq.Name}, Spec: spec}
	case !sameScopes(rq, existing):
		c.warn("stays as it is, because a SchedulingQuota of that name exists and has other scopes")
		return c, nil
	default:
		c.warn("already has the SchedulingQuota %s, which stays as it is; no headroom is added twice", existing.Name)
		c.schedulingQuota = existing.DeepCopy()
	}
	c.noteKeys()
	if owner := metav1.GetControllerOf(rq); owner != nil {
		c.warn("belongs to the %s %s, which may undo a change to it", owner.Kind, owner.Name)
	}
	return c, c.addHeadroom(before, headroom)
}

// noteKeys says which keys the SchedulingQuota does not have, and why.
func (c *conversion) noteKeys() {
	leftOut := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.resourceQuota.Spec.Hard)) {
		reason := whyLeftOut(name, c.resourceQuota.Spec)
		switch _, limited := lowestLimit(c.schedulingQuota.Spec.Hard, name); {
		case reason != "":
		case !limited:
			reason = "the existing SchedulingQuota has no such limit"
		case name == usage.ObjectCount:
			c.note("The SchedulingQuota limits pods in place of %s, which also counts finished pods.", name)
		}
		if reason != "" {
			leftOut[reason] = append(leftOut[reason], string(name))
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(leftOut)) {
		c.note("Left in the ResourceQuota, unchanged (%s): %s.", reason, strings.Join(leftOut[reason], ", "))
	}
}

// checkHeadroom warns if one of the namespace's ResourceQuotas would still refuse a replacement pod.
// It names only the first few, as each of them could otherwise be named once for each of the others.
func (c *conversion) checkHeadroom(resourceQuotas []*corev1.ResourceQuota) {
	const enoughWarnings = 20
	if c.schedulingQuota == nil {
		return
	}
	for _, rq := range resourceQuotas {
		if len(c.warnings) >= enoughWarnings {
			return
		}
		for _, reason := range (ledger.Totals{Quota: c.schedulingQuota}).NoHeadroom(rq) {
			c.warn("gives a SchedulingQuota without headroom: %s", reason)
		}
	}
}

func (c *conversion) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// warn adds a sentence whose subject is the ResourceQuota.
func (c *conversion) warn(format string, args ...any) {
	c.warnings = append(c.warnings, "ResourceQuota "+quotaName(c.resourceQuota)+" "+fmt.Sprintf(format, args...))
}

// quotaName is namespace/name, or only the name of a quota whose file gives no namespace.
func quotaName(q metav1.Object) string {
	return strings.TrimPrefix(q.GetNamespace()+"/"+q.GetName(), "/")
}
