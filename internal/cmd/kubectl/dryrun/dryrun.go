// Package dryrun asks the descheduler's own rules what they would do, and changes nothing.
package dryrun

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// OutOfScope is the reason for a pod that no profile covers.
const OutOfScope verdict.Reason = "OutOfScope"

// Result is the descheduler's own dry run, for all down nodes.
type Result struct {
	*forecast.Forecast
	// NoVerdicts is set if the policy could not be applied. The nodes and pods are still listed.
	NoVerdicts bool
}

// Run makes the dry run on the nodes and pods of source. It gives no verdicts if the policy is nil.
func Run(ctx context.Context, c *connection.Connection, clock clock.Clock, p *policy.Policy, source cluster.Source) (result Result, err error) {
	options := judge.Options{CacheOptions: cluster.CacheOptions{API: c.API, Source: source, Clock: clock}, Onlooker: true}
	var limits judge.Limits
	if p != nil {
		options.Profiles, limits, err = LoadProfiles(ctx, c, p)
	}
	result.NoVerdicts = p == nil || err != nil
	if err != nil {
		c.Warn("no verdicts could be given: %v", err)
		options.Profiles = nil
	}
	result.Forecast, err = forecast.Once(ctx, options, limits)
	return result, err
}

// LoadProfiles returns a policy's profiles and its limits on evictions.
func LoadProfiles(ctx context.Context, c *connection.Connection, p *policy.Policy) ([]*judge.Profile, judge.Limits, error) {
	loaded, err := p.Load(c.Client)
	if err != nil {
		return nil, judge.Limits{}, err
	}
	profiles, err := loaded.Profiles(ctx, c.API)
	return profiles, loaded.Limits(), err
}

// RulesFor returns the rules of the profile that decides on a pod, or none.
func RulesFor(pod *judge.Pod) verdict.Rules {
	if pod.View == nil {
		return verdict.Rules{}
	}
	return pod.Profile.Rules
}

// PodState is Terminating, NodeLost or the phase of a pod on a down node.
// It is never Running, which is only what the kubelet last reported.
func PodState(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating"
	case pod.Status.Phase == corev1.PodRunning:
		return string(verdict.NodeLost)
	}
	return string(pod.Status.Phase)
}
