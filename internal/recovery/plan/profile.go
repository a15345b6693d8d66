package plan

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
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

// lookups finds the objects that a verdict depends on, in the caches or live.
// Each method returns nil if there is no such object.
type lookups interface {
	namespace(name string) (*corev1.Namespace, error)
	job(key) (*batchv1.Job, error)
	claim(key) (*corev1.PersistentVolumeClaim, error)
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

// addJobAndClaims looks up what tells whether a pod is exclusive, and reports whether there was any such thing.
func (p *Profile) addJobAndClaims(facts *verdict.Facts, l lookups) (added bool, err error) {
	namespace := facts.Pod.Namespace
	job, claims := p.Rules.Lookups(facts.Pod)
	if job != "" {
		facts.Job, err = l.job(key{Namespace: namespace, Name: job})
	}
	for _, name := range claims {
		claim, claimErr := l.claim(key{Namespace: namespace, Name: name})
		if err = cmp.Or(err, claimErr); claim != nil {
			facts.Claims = append(facts.Claims, claim)
		}
	}
	return job != "" || len(claims) > 0, err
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
