package judge

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/descheduler/pkg/api"

	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/silenttaint"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Profile is one profile of a policy that enables RemovePodsFromNotReadyNodes.
type Profile struct {
	Name   string
	Rules  verdict.Rules
	Health nodehealth.Settings
	// Fast is set under PresetFast.
	Fast   bool
	Scope  Scope
	Filter Filter
}

// Filter is the part of the descheduler's evictor that tells whether a pod may be evicted.
type Filter interface {
	Filter(*corev1.Pod) bool
	PreEvictionFilter(*corev1.Pod) bool
}

// Selects reports whether a node is in the profile's scope.
func (p *Profile) Selects(node *corev1.Node) bool { return p.Scope.Nodes.Match(node.Labels) }

// SilentTaintKey returns the key of the taint that the profile gives a silent node.
func (p *Profile) SilentTaintKey() string { return cmp.Or(p.Health.TaintKey, silenttaint.DefaultKey) }

// Scope bounds all that a profile does. The zero value covers everything.
type Scope struct {
	Nodes           Selectors
	Pods            Selectors
	NamespaceLabels Selectors
	Workloads       workload.Names
	names           api.Namespaces
}

// Selectors must all match.
type Selectors []labels.Selector

// Match reports whether an object with those labels is selected.
func (s Selectors) Match(set labels.Set) bool {
	return !slices.ContainsFunc(s, func(selector labels.Selector) bool { return !selector.Matches(set) })
}

// mayCover checks all that can be told without looking up the pod's namespace.
func (s Scope) mayCover(pod *corev1.Pod) bool {
	return s.mayCoverNamespace(pod.Namespace) && s.Pods.Match(pod.Labels) && (s.Workloads.DependOnNamespace(pod) || s.Workloads.Cover(pod, nil))
}

// Covers reports whether a pod is in the scope, wherever it runs. The namespace is nil if it is gone.
func (s Scope) Covers(pod *corev1.Pod, namespace *corev1.Namespace) bool {
	return s.mayCover(pod) && s.coversNamespace(namespace) && s.Workloads.Cover(pod, namespace)
}

func (s Scope) mayCoverNamespace(name string) bool {
	return (len(s.names.Include) == 0 || slices.Contains(s.names.Include, name)) && !slices.Contains(s.names.Exclude, name)
}

// coversNamespace takes nil for a namespace that is gone.
func (s Scope) coversNamespace(namespace *corev1.Namespace) bool {
	if namespace == nil {
		return len(s.NamespaceLabels) == 0
	}
	return s.NamespaceLabels.Match(namespace.Labels)
}

// WithNamespaces returns a scope that is limited by namespace name. The names may be nil.
func (s Scope) WithNamespaces(names *api.Namespaces) Scope {
	s.names = ptr.Deref(names, api.Namespaces{})
	return s
}

// Narrow returns the part of a scope that also matches these selectors, each of which may be empty.
func (s Scope) Narrow(nodes string, namespaces, pods *metav1.LabelSelector) (Scope, error) {
	nodeSelector, err := labels.Parse(nodes)
	if err != nil {
		return s, fmt.Errorf("nodeSelector: %w", err)
	}
	s.Nodes = s.Nodes.and(nodeSelector)
	if s.NamespaceLabels, err = s.NamespaceLabels.andLabels(namespaces); err != nil {
		return s, fmt.Errorf("namespaceLabelSelector: %w", err)
	}
	if s.Pods, err = s.Pods.andLabels(pods); err != nil {
		return s, fmt.Errorf("labelSelector: %w", err)
	}
	return s, nil
}

func (s Selectors) andLabels(selector *metav1.LabelSelector) (Selectors, error) {
	if selector == nil {
		return s, nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	return s.and(parsed), nil
}

func (s Selectors) and(selector labels.Selector) Selectors {
	if selector.Empty() {
		return s
	}
	return append(slices.Clip(s), selector)
}

// Contains reports whether a scope is sure to cover every pod that another does.
func (s Scope) Contains(other Scope) bool {
	covers := func(namespace string) bool {
		return s.mayCoverNamespace(namespace) || !other.mayCoverNamespace(namespace)
	}
	byName := len(s.names.Include) == 0 || len(other.names.Include) > 0
	for _, namespace := range slices.Concat(s.names.Exclude, other.names.Include) {
		byName = byName && covers(namespace)
	}
	byWorkload := len(s.Workloads) == 0 || len(other.Workloads) > 0 && sets.New(s.Workloads...).HasAll(other.Workloads...)
	return byName && byWorkload && s.Nodes.impliedBy(other.Nodes) && s.Pods.impliedBy(other.Pods) && s.NamespaceLabels.impliedBy(other.NamespaceLabels)
}

// impliedBy reports whether the others have each of these selectors' requirements.
func (s Selectors) impliedBy(others Selectors) bool {
	given := others.requirements()
	return !slices.ContainsFunc(s.requirements(), func(needed labels.Requirement) bool { return !slices.ContainsFunc(given, needed.Equal) })
}

func (s Selectors) requirements() (all labels.Requirements) {
	for _, selector := range s {
		requirements, _ := selector.Requirements()
		all = append(all, requirements...)
	}
	return all
}
