package plan

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Report is what one profile finds, and what it makes of it.
type Report struct {
	Time  time.Time
	Rules verdict.Rules
	Brake verdict.Brake
	// Nodes are the selected nodes that are down or have Lifeboat's taints, by name.
	Nodes []*Node
}

// Node is a node that needs attention.
type Node struct {
	Object *corev1.Node
	Lease  *coordinationv1.Lease
	State  verdict.Node
	// Pods are the pods in scope, by namespace and name.
	Pods []*Pod
	// AllRemovable is whether every pod that is or will be terminating may be force-removed.
	AllRemovable bool
	// Err is set if the Lease or the pods could not be read. Nothing is done then.
	Err error
}

// Pod is a pod on a down node.
type Pod struct {
	verdict.Facts
	Verdict verdict.Verdict
	// AfterEviction is the verdict that would follow. Only a dry run sets it.
	AfterEviction *verdict.Verdict
	// Err is set if a lookup for this pod failed.
	Err error
}

// Fail leaves a pod because a lookup failed.
func (p *Pod) Fail(err error) {
	p.Err, p.Verdict = err, lookupFailed(err)
}

func lookupFailed(err error) verdict.Verdict {
	return verdict.Verdict{Action: verdict.Leave, Reason: verdict.LookupFailed, Detail: text.Clean(err.Error())}
}

// Errors returns each failed lookup once.
func (r *Report) Errors() []error {
	var errs []error
	seen := map[string]bool{}
	add := func(err error) {
		if err != nil && !seen[err.Error()] {
			seen[err.Error()] = true
			errs = append(errs, err)
		}
	}
	for _, node := range r.Nodes {
		add(node.Err)
		for _, pod := range node.Pods {
			add(pod.Err)
		}
	}
	return errs
}

// NextChange is when time alone may next change a verdict, or zero.
func (r *Report) NextChange() time.Time {
	var next time.Time
	consider := func(t time.Time) {
		if t.After(r.Time) && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	consider(r.Brake.Changes)
	for _, node := range r.Nodes {
		consider(node.State.FreshUntil)
		for _, pod := range node.Pods {
			consider(pod.Verdict.At)
		}
	}
	return next
}
