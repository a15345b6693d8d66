package judge

import (
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Profile is one profile of a policy that enables RemovePodsFromNotReadyNodes.
type Profile struct {
	Name   string
	Rules  verdict.Rules
	Scope  Scope
	Filter Filter
}

// Filter is the part of the descheduler's evictor that tells whether a pod may be evicted.
type Filter interface {
	Filter(*corev1.Pod) bool
	PreEvictionFilter(*corev1.Pod) bool
}

// facts looks up a pod's namespace, if that is asked for or the scope depends on it.
// A pod whose namespace cannot be read counts as in scope, and gets the error.
func (p *Profile) facts(pod *corev1.Pod, l lookups, withNamespace bool) (facts verdict.Facts, inScope bool, err error) {
	facts.Pod = pod
	if !p.Scope.mayCover(pod) {
		return facts, false, nil
	}
	if withNamespace || len(p.Scope.NamespaceLabels) > 0 {
		facts.Namespace, err = l.namespace(pod.Namespace)
	}
	return facts, err != nil || p.Scope.coversNamespace(facts.Namespace), err
}

func (p *Profile) evictable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && p.Filter.Filter(pod) && p.Filter.PreEvictionFilter(pod)
}

// allRemovable applies the rule of that name to the pods in the profile's scope.
func (p *Profile) allRemovable(node verdict.Node, pods []*corev1.Pod, l lookups) (all bool, err error) {
	all = p.Rules.AllRemovable(node, pods, func(pod *corev1.Pod) (facts verdict.Facts, inScope bool) {
		facts, inScope, err = p.facts(pod, l, true)
		return facts, inScope && err == nil
	})
	return all, err
}
