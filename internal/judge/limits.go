package judge

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/descheduler/pkg/descheduler/evictions"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Limits are a policy's maxNoOfPodsToEvict limits. Each may be nil.
//
// Upstream's evictor enforces them by evicting one pod at a time, so that one slow
// eviction would delay all others.
type Limits struct {
	Total, PerNode, PerNamespace *uint
}

// Allowance counts the evictions of one cycle against the limits.
type Allowance struct {
	limits            Limits
	total             uint
	nodes, namespaces map[string]uint
}

// NewAllowance starts a cycle.
func (l Limits) NewAllowance() *Allowance {
	return &Allowance{limits: l, nodes: map[string]uint{}, namespaces: map[string]uint{}}
}

// Take counts a pod's eviction, or returns the error with which upstream's evictor would refuse it.
func (a *Allowance) Take(pod *corev1.Pod) error {
	reached := func(limit *uint, count uint) bool { return limit != nil && count >= *limit }
	switch node := pod.Spec.NodeName; {
	case reached(a.limits.Total, a.total):
		return evictions.NewEvictionTotalLimitError()
	case reached(a.limits.PerNode, a.nodes[node]):
		return evictions.NewEvictionNodeLimitError(node)
	case reached(a.limits.PerNamespace, a.namespaces[pod.Namespace]):
		return evictions.NewEvictionNamespaceLimitError(pod.Namespace)
	}
	a.total++
	a.nodes[pod.Spec.NodeName]++
	a.namespaces[pod.Namespace]++
	return nil
}

// Return undoes Take for a pod that was not evicted after all.
func (a *Allowance) Return(pod *corev1.Pod) {
	a.total--
	a.nodes[pod.Spec.NodeName]--
	a.namespaces[pod.Namespace]--
}

// LimitReached returns the verdict that goes with an error, if that error is a limit's.
func LimitReached(err error) (verdict.Verdict, bool) {
	var name string
	switch {
	case errors.As(err, new(*evictions.EvictionTotalLimitError)):
		name = "maxNoOfPodsToEvictTotal"
	case errors.As(err, new(*evictions.EvictionNodeLimitError)):
		name = "maxNoOfPodsToEvictPerNode"
	case errors.As(err, new(*evictions.EvictionNamespaceLimitError)):
		name = "maxNoOfPodsToEvictPerNamespace"
	}
	return verdict.Verdict{Action: verdict.Leave, Reason: verdict.EvictionLimit, Detail: "the policy's " + name + " has been reached"}, name != ""
}
