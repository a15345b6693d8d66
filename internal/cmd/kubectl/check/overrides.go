package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// addOverrides warns of pods that no profile covers, and of arguments that DefaultEvictor or another profile overrides.
func (r *checks) addOverrides(p *policy.Policy) {
	profiles := p.Outlines()
	if !slices.ContainsFunc(profiles, func(profile policy.Outline) bool { return profile.Scope.Covers(&corev1.Pod{}, &corev1.Namespace{}) }) {
		r.add("profiles", warned, "every profile selects only some pods, so the others stay Terminating on a dead node; "+
			"your profiles take the place of the chart's, so keep one with no selectors")
	}
	r.addUnboundPresets(profiles)
	for _, slow := range profiles {
		if slow.ProtectsLocalStorage {
			r.add("profiles", warned, "in profile %s, DefaultEvictor protects every pod with an emptyDir, such as Flink's and Spark's; "+
				"set podProtections: {defaultDisabled: [PodsWithLocalStorage]}", slow.Name)
		}
		for _, fast := range profiles {
			if argument := moreAggressiveArgument(fast.Rules, slow.Rules); argument != "" && fast.Scope.Contains(slow.Scope) {
				r.add("profiles", warned, "the %s of profile %s has no effect: profile %s covers all of its pods, and lets them go sooner; leave those pods out of %[3]s",
					argument, slow.Name, fast.Name)
				break // One warning for each profile, and not for each pair.
			}
		}
	}
}

// addUnboundPresets warns of a fast profile that reaches past the limits of all the others, as the chart's does if it is only switched on.
func (r *checks) addUnboundPresets(profiles []policy.Outline) {
	others := slices.DeleteFunc(slices.Clone(profiles), func(profile policy.Outline) bool { return profile.Fast })
	for _, fast := range profiles {
		allows := func(other policy.Outline) bool {
			return other.Scope.Contains(fast.Scope) && other.Rules.MaxNotReadyNodes == fast.Rules.MaxNotReadyNodes &&
				(other.Rules.ForceRemove != verdict.Never || fast.Rules.ForceRemove == verdict.Never)
		}
		if fast.Fast && len(others) > 0 && !slices.ContainsFunc(others, allows) {
			r.add("profiles", warned, "the selectors, forceRemove and maxNotReadyNodes of your other profiles do not bind profile %s; "+
				"if they should, give them to a profile of your own with preset: Fast", fast.Name)
		}
	}
}

// moreAggressiveArgument names an argument with which fast evicts or removes a pod before slow does, or returns "".
func moreAggressiveArgument(fast, slow verdict.Rules) string {
	rank := func(mode verdict.Mode) int {
		return slices.Index([]verdict.Mode{verdict.Never, verdict.Replaceable, verdict.All}, mode)
	}
	switch {
	case fast.EvictAfter < slow.EvictAfter:
		return "evictAfter"
	case rank(fast.ForceRemove) > rank(slow.ForceRemove):
		return "forceRemove"
	case fast.ForceRemoveAfter < slow.ForceRemoveAfter && fast.ForceRemove == slow.ForceRemove && fast.ForceRemove != verdict.Never:
		return "forceRemoveAfter"
	}
	return ""
}
