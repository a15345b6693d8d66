package check

import (
	"time"

	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// shortestSilentAfter is a little more than the time between two renewals by a kubelet with the default settings.
const shortestSilentAfter = 12 * time.Second

// addTimers warns of timers that are valid, but do not do what they seem to.
func (r *checks) addTimers(p *policy.Policy) {
	leasesWatched := watchesLeases(p)
	for _, outline := range p.Outlines() {
		profile, rules := outline.Name, outline.Rules
		if rules.ForgetAfter > 0 && rules.ForgetAfter <= max(rules.EvictAfter, rules.ForceRemoveAfter) {
			r.add("brake", warned, "in profile %s, forgetAfter is no longer than the timers, so the brake forgets a node before its pods are due", profile)
		}
		if rules.SkipTaintWait && rules.EvictAfter < shortestSilentAfter && !leasesWatched {
			r.add("brake", warned, "profile %s can evict from the first nodes of a mass failure before the brake has counted the rest; "+
				"set silentAfter, or an evictAfter of 15s or more", profile)
		}
		if rules.SilentAfter == 0 {
			continue
		}
		if rules.SilentAfter < shortestSilentAfter {
			r.add("silentAfter", warned, "in profile %s it is %s, but a kubelet usually renews its Lease only every 10s; use 15s", profile, rules.SilentAfter)
		}
		dial, after := "silentAfter", rules.SilentAfter
		if given := outline.Health.UnansweredAfter; given > 0 {
			dial, after = "unansweredAfter", given
		}
		switch {
		case rules.ForceRemove == verdict.Never:
			r.add(dial, warned, "profile %s touches no pod on a silent node, as it has forceRemove: Never", profile)
		case !rules.SkipTaintWait:
			r.add(dial, warned, "profile %s evicts nothing from a silent node, which never has Kubernetes' taint; set waitForTaint: false", profile)
		case after+rules.EvictAfter >= time.Minute:
			r.add(dial, warned, "in profile %s, Kubernetes calls a node down before %s and evictAfter have both run out; lower evictAfter", profile, dial)
		}
	}
}

// addSilentAfter says whether silentAfter can work. The kind is the chart's, and empty if it is not known.
func (r *checks) addSilentAfter(p *policy.Policy, kind string) {
	switch {
	case !watchesLeases(p):
	case kind == "":
		r.add("silentAfter", passed, "it takes effect only in a long-running descheduler: the chart's kind: Deployment, or --descheduling-interval")
	case kind != "Deployment":
		r.add("silentAfter", warned, "it has no effect, as this descheduler makes single passes; it needs a long-running one, such as the chart's kind: Deployment")
	}
}

func watchesLeases(p *policy.Policy) bool {
	if p == nil {
		return false
	}
	for _, args := range p.Arguments {
		if args.Rules().SilentAfter > 0 {
			return true
		}
	}
	return false
}
