package kubectl

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/internal/profiles"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// forecast is the descheduler's own dry run.
type forecast struct {
	profiles []profileReport
	// pods holds, for each pod in any profile's scope, the verdict that will take effect first.
	pods map[types.UID]judgedPod
	// fencedBy holds the nodes that any profile takes to be fenced.
	fencedBy map[string]string
	// failed is set if the dry run could not be made.
	failed bool
}

type profileReport struct {
	name string
	*plan.Report
}

type judgedPod struct {
	*plan.Pod
	profile string
	rules   verdict.Rules
}

// forecast gives no verdicts if the policy is nil.
func (a *app) forecast(ctx context.Context, c *cluster, p *policy.Policy, s *snapshot) *forecast {
	f := &forecast{pods: map[types.UID]judgedPod{}, fencedBy: map[string]string{}}
	if f.failed = p == nil; f.failed {
		return f
	}
	ours, _, err := p.Load(c.Client)
	var plugins *profiles.Profiles
	if err == nil {
		plugins, err = profiles.New(ctx, ours, profiles.Options{Client: c.Client, Caller: c.Caller, Clock: a.clock, Source: s, Preview: f.add})
	}
	if err == nil {
		err = plugins.Run(ctx)
	}
	if f.failed = err != nil; f.failed {
		c.warn("no verdicts could be given: %v", err)
	}
	return f
}

func (f *forecast) add(profile string, report *plan.Report) {
	f.profiles = append(f.profiles, profileReport{name: profile, Report: report})
	for _, node := range report.Nodes {
		f.fencedBy[node.State.Name] = cmp.Or(f.fencedBy[node.State.Name], node.State.FencedBy)
		for _, pod := range node.Pods {
			if best, found := f.pods[pod.Pod.UID]; !found || sooner(pod.Verdict, best.Verdict) {
				f.pods[pod.Pod.UID] = judgedPod{Pod: pod, profile: profile, rules: report.Rules}
			}
		}
	}
}

// warnOf notes a pod's failed lookup.
func (f *forecast) warnOf(c *cluster, pod *corev1.Pod) {
	if judged, found := f.pods[pod.UID]; found && judged.Err != nil {
		c.warn("%v", judged.Err)
	}
}

func sooner(a, b verdict.Verdict) bool {
	return cmp.Or(cmp.Compare(urgency(a), urgency(b)), a.At.Compare(b.At)) < 0
}

func urgency(v verdict.Verdict) int {
	switch {
	case v.Action != verdict.Leave:
		return 0
	case v.Reason == verdict.EvictionBlocked || v.Reason == verdict.EvictionLimit || v.Reason == verdict.FinalizerBlocked:
		return 1
	case isWaiting(v.Reason):
		return 2
	}
	return 3
}

// isWaiting reports whether a pod is on its way out, and needs only time.
func isWaiting(reason verdict.Reason) bool {
	switch reason {
	case verdict.WaitingToEvict, verdict.WaitingForTaint, verdict.WaitingForToleration, verdict.WaitingToRemove, verdict.WaitingForKubelet:
		return true
	default:
		return false
	}
}

// dueAt is when a verdict's action is due, or nil if none is in sight.
func dueAt(v verdict.Verdict, now time.Time) *time.Time {
	switch {
	case v.Action != verdict.Leave:
		return &now
	case isWaiting(v.Reason) && v.At.After(now):
		at := v.At.UTC()
		return &at
	}
	return nil
}
