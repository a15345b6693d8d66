package convert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// The CRD is stricter than a ResourceQuota's validation in these ways. An end-to-end
// test compares them with what the API server accepts.
const (
	maxQuotaKeys           = 30
	maxScopeExpressions    = 16
	maxPriorityClassLength = 63
)

var (
	hugePagesKey = regexp.MustCompile(`^(requests\.)?hugepages-[0-9]+[A-Za-z]*$`)
	podScopes    = sets.New(
		corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating,
		corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort,
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity,
	)
)

// schedulingSpec returns the spec that puts those limits on a ResourceQuota's pods, or the reason that there is none.
func schedulingSpec(rq corev1.ResourceQuotaSpec, limits corev1.ResourceList) (v1alpha1.SchedulingQuotaSpec, error) {
	spec := v1alpha1.SchedulingQuotaSpec{Hard: corev1.ResourceList{}}
	for _, scope := range rq.Scopes { // In their order, as NativeQuotaHeadroom compares the two lists.
		if !slices.Contains(spec.Scopes, scope) {
			spec.Scopes = append(spec.Scopes, scope)
		}
	}
	for name := range limits {
		if whyLeftOut(name, rq) != "" {
			continue
		}
		if name == usage.ObjectCount { // It will be raised, and then only this would limit the number of pods.
			name = corev1.ResourcePods
		}
		spec.Hard[name], _ = lowestLimit(limits, name)
	}
	if rq.ScopeSelector != nil && len(rq.ScopeSelector.MatchExpressions) > 0 {
		spec.ScopeSelector = &v1alpha1.ScopeSelector{}
		for _, e := range rq.ScopeSelector.MatchExpressions {
			spec.ScopeSelector.MatchExpressions = append(spec.ScopeSelector.MatchExpressions,
				v1alpha1.ScopeRequirement{ScopeName: e.ScopeName, Operator: e.Operator, Values: slices.Clone(e.Values)})
		}
	}

	switch err := checkScopes(rq); {
	case err != nil:
		return spec, err
	case len(spec.Hard) == 0:
		return spec, errors.New("it has no limit that a SchedulingQuota takes")
	case len(spec.Hard) > maxQuotaKeys:
		return spec, fmt.Errorf("it has %d limits on pods, and a SchedulingQuota takes %d; split it", len(spec.Hard), maxQuotaKeys)
	}
	return spec, nil
}

// checkScopes returns an error unless a SchedulingQuota can select the same pods.
func checkScopes(rq corev1.ResourceQuotaSpec) error {
	if rq.ScopeSelector != nil && len(rq.ScopeSelector.MatchExpressions) > maxScopeExpressions {
		return fmt.Errorf("a SchedulingQuota's scopeSelector takes at most %d expressions", maxScopeExpressions)
	}
	for _, scope := range usage.Scopes(rq.Scopes, rq.ScopeSelector) {
		if !podScopes.Has(scope.ScopeName) {
			return fmt.Errorf("a SchedulingQuota does not have the scope %s", scope.ScopeName)
		}
		for _, class := range scope.Values {
			if len(class) > maxPriorityClassLength || len(validation.IsDNS1123Subdomain(class)) > 0 {
				return fmt.Errorf("%s is not a valid priority class name of at most %d characters", text.Quote(class), maxPriorityClassLength)
			}
		}
	}
	return nil
}

// whyLeftOut returns the reason that a SchedulingQuota cannot take over a key of a ResourceQuota, or "" if it can.
func whyLeftOut(name corev1.ResourceName, rq corev1.ResourceQuotaSpec) string {
	key := string(name)
	bestEffort := slices.ContainsFunc(usage.Scopes(rq.Scopes, rq.ScopeSelector), func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return scope.ScopeName == corev1.ResourceQuotaScopeBestEffort
	})
	// After requests., a name with a slash is an extended resource, however it begins.
	limitsHugePages := strings.HasPrefix(key, corev1.ResourceHugePagesPrefix) ||
		strings.HasPrefix(key, corev1.ResourceRequestsHugePagesPrefix) && !strings.Contains(key, "/")
	switch {
	case strings.HasPrefix(key, "limits.") && strings.Contains(key, "/"):
		return "Kubernetes limits an extended resource only as requests.<name>"
	case !usage.LimitsPods(name):
		return "not a compute resource of pods"
	case limitsHugePages && !hugePagesKey.MatchString(key):
		return "not a whole page size"
	case bestEffort && limitedResource(name) != corev1.ResourcePods:
		return "with the scope BestEffort, a SchedulingQuota can only limit pods"
	}
	return ""
}

// limitedResource gives one name to the keys that limit the same thing, such as cpu and requests.cpu.
func limitedResource(name corev1.ResourceName) corev1.ResourceName {
	if name == usage.ObjectCount {
		return corev1.ResourcePods
	}
	return corev1.ResourceName(strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix))
}

// lowestLimit returns the lowest of the limits on what that key limits.
func lowestLimit(limits corev1.ResourceList, name corev1.ResourceName) (lowest resource.Quantity, found bool) {
	if !usage.LimitsPods(name) {
		return lowest, false
	}
	lowest, found = limits[name]
	limited := limitedResource(name)
	for _, other := range []corev1.ResourceName{limited, corev1.DefaultResourceRequestsPrefix + limited, usage.ObjectCount} {
		limit, present := limits[other]
		if present && limitedResource(other) == limited && usage.LimitsPods(other) && (!found || limit.Cmp(lowest) < 0) {
			lowest, found = limit, true
		}
	}
	return lowest, found
}

func haveCommonLimit(a, b corev1.ResourceList) bool {
	for name := range a {
		if _, found := lowestLimit(b, name); found {
			return true
		}
	}
	return false
}
