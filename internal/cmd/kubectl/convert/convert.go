package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// convertInput is the quotas of a cluster, or of some files.
type convertInput struct {
	// source says where they were looked for.
	source     string
	native     []corev1.ResourceQuota
	scheduling []v1alpha1.SchedulingQuota
	// otherKinds are the kinds of the other objects in the files.
	otherKinds []string
}

// conversion is what becomes of one ResourceQuota.
type conversion struct {
	// scheduling is nil if the ResourceQuota stays as it is.
	scheduling *v1alpha1.SchedulingQuota
	kept       *corev1.ResourceQuota
	// notes say what was done with each limit.
	notes []string
	// warnings are what a person should know before applying the result.
	warnings []string
}

// convertQuotas converts the ResourceQuotas of those names, or all of them. It leaves its input unchanged.
func convertQuotas(in *convertInput, names []string, headroom headroomPercent) ([]conversion, error) {
	var conversions []conversion
	after := map[string][]*corev1.ResourceQuota{} // By namespace, once the output is applied.
	for i := range in.native {
		native := &in.native[i]
		if len(names) == 0 || slices.Contains(names, native.Name) {
			c, err := convertQuota(native, in.counterpart(native), headroom)
			if err != nil {
				return nil, fmt.Errorf("ResourceQuota %s: %w", quotaName(native), err)
			}
			conversions, native = append(conversions, c), c.kept
		}
		after[native.Namespace] = append(after[native.Namespace], native)
	}
	for i := range conversions {
		conversions[i].checkHeadroom(after[conversions[i].kept.Namespace])
	}
	return conversions, nil
}

// counterpart returns the SchedulingQuota that a ResourceQuota already has, or nil. It is the one
// of the same name, or else one that was written by hand to put some of the same limits on the same pods.
func (in *convertInput) counterpart(native *corev1.ResourceQuota) *v1alpha1.SchedulingQuota {
	var byHand *v1alpha1.SchedulingQuota
	for i := range in.scheduling {
		switch q := &in.scheduling[i]; {
		case q.Namespace != native.Namespace:
		case q.Name == native.Name:
			return q
		case byHand == nil && sameScopes(native, q) && shareALimit(native.Spec.Hard, q.Spec.Hard) && !in.hasNativeNamesake(q):
			byHand = q
		}
	}
	return byHand
}

func (in *convertInput) hasNativeNamesake(q *v1alpha1.SchedulingQuota) bool {
	return slices.ContainsFunc(in.native, func(native corev1.ResourceQuota) bool {
		return native.Namespace == q.Namespace && native.Name == q.Name
	})
}

func sameScopes(native *corev1.ResourceQuota, q *v1alpha1.SchedulingQuota) bool {
	asSet := func(scopes []corev1.ScopedResourceSelectorRequirement) sets.Set[string] {
		set := sets.New[string]()
		for _, scope := range scopes {
			set.Insert(fmt.Sprint(scope.ScopeName, " ", scope.Operator, slices.Sorted(slices.Values(scope.Values))))
		}
		return set
	}
	return asSet(usage.Scopes(native.Spec.Scopes, native.Spec.ScopeSelector)).Equal(asSet(quota.Scopes(q)))
}

// convertQuota converts one ResourceQuota. If it has a SchedulingQuota already, that stays as it is.
func convertQuota(native *corev1.ResourceQuota, existing *v1alpha1.SchedulingQuota, headroom headroomPercent) (conversion, error) {
	before, err := limitsBeforeHeadroom(native)
	if err != nil {
		return conversion{}, err
	}
	c := conversion{kept: native.DeepCopy()}
	switch {
	case existing == nil:
		if len(before) > 0 {
			c.warn("was converted before, so the limits are taken from its annotation %s", limitsAnnotation)
		}
		before = withLowered(native.Spec.Hard, before)
		spec, err := schedulingSpec(native.Spec, before)
		if err != nil {
			c.warn("stays as it is, because %v", err)
			return c, nil
		}
		// Labels are not copied: with them, Helm or Argo CD would take the new object for one of theirs.
		c.scheduling = &v1alpha1.SchedulingQuota{ObjectMeta: metav1.ObjectMeta{Namespace: native.Namespace, Name: native.Name}, Spec: spec}
	case !sameScopes(native, existing):
		c.warn("stays as it is, because a SchedulingQuota of that name exists and has other scopes")
		return c, nil
	default:
		c.warn("already has the SchedulingQuota %s, which stays as it is; no headroom is added twice", existing.Name)
		c.scheduling = existing.DeepCopy()
	}
	c.noteKeys()
	if owner := metav1.GetControllerOf(native); owner != nil {
		c.warn("belongs to the %s %s, which may undo a change to it", owner.Kind, owner.Name)
	}
	return c, c.addHeadroom(before, headroom)
}

// noteKeys says which keys the SchedulingQuota does not have, and why.
func (c *conversion) noteKeys() {
	leftOut := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.kept.Spec.Hard)) {
		reason := whyLeftOut(name, c.kept.Spec)
		switch _, limited := lowestLimit(c.scheduling.Spec.Hard, name); {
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
func (c *conversion) checkHeadroom(natives []*corev1.ResourceQuota) {
	if c.scheduling == nil {
		return
	}
	for _, native := range natives {
		for _, reason := range (quota.Totals{Quota: c.scheduling}).NoHeadroom(native) {
			c.warn("gives a SchedulingQuota without headroom: %s", reason)
		}
	}
}

func (c *conversion) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// warn adds a sentence whose subject is the ResourceQuota.
func (c *conversion) warn(format string, args ...any) {
	c.warnings = append(c.warnings, "ResourceQuota "+quotaName(c.kept)+" "+fmt.Sprintf(format, args...))
}

// quotaName is namespace/name, or only the name of a quota whose file gives no namespace.
func quotaName(q metav1.Object) string {
	return strings.TrimPrefix(q.GetNamespace()+"/"+q.GetName(), "/")
}
