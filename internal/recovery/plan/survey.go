// Package plan gathers what the verdicts need, and asks for them. It only reads.
package plan

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

const readers = 16

// Surveyor surveys a cluster for one profile.
type Surveyor struct {
	Source Source
	// Live looks up namespaces, Jobs and claims.
	Live  Live
	Rules verdict.Rules
	Scope Scope
	// Evictable tells whether the descheduler's evictor accepts a pod.
	Evictable func(*corev1.Pod) bool
	Clock     clock.PassiveClock
	// Thorough also looks up what matters only once a pod has been evicted.
	Thorough bool
}

// Survey returns the verdict on every pod of every down node. It fails only if
// the nodes cannot be read: other failures are in the report, with what they affect.
func (s *Surveyor) Survey(ctx context.Context) (*Report, error) {
	report, pods, err := s.surveyNodes(ctx, func(node *corev1.Node) bool {
		return verdict.IsDown(node) || slices.ContainsFunc(node.Spec.Taints, verdict.IsOurs)
	}, true)
	if err != nil {
		return nil, err
	}
	lookups := newLookups(s.Live)
	workqueue.ParallelizeUntil(ctx, readers, len(report.Nodes), func(i int) {
		s.surveyPods(ctx, report, report.Nodes[i], pods[i], lookups)
	})
	return report, context.Cause(ctx)
}

// Brake reads only the brake, for which it needs only the Leases of nodes that may be fenced.
func (s *Surveyor) Brake(ctx context.Context) (verdict.Brake, error) {
	now := s.Clock.Now()
	report, _, err := s.surveyNodes(ctx, func(node *corev1.Node) bool { return s.Rules.Node(node, nil, now).Fenced() }, false)
	if err != nil {
		return verdict.Brake{}, err
	}
	return report.Brake, nil
}

// surveyNodes reports on the nodes that matter, and returns the pods of each beside it.
func (s *Surveyor) surveyNodes(ctx context.Context, matters func(*corev1.Node) bool, withPods bool) (*Report, [][]*corev1.Pod, error) {
	// Taken before any read, so that a slow one cannot make a Lease look stale.
	now := s.Clock.Now()
	all, err := s.Source.Nodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	report := &Report{Time: now, Rules: s.Rules}
	states := make([]verdict.Node, 0, len(all))
	for _, node := range all {
		switch {
		case !s.Scope.Nodes.Match(node.Labels):
		case matters(node):
			report.Nodes = append(report.Nodes, &Node{Object: node})
		default:
			states = append(states, s.Rules.Node(node, nil, now))
		}
	}
	slices.SortFunc(report.Nodes, func(a, b *Node) int { return cmp.Compare(a.Object.Name, b.Object.Name) })

	pods := make([][]*corev1.Pod, len(report.Nodes))
	workqueue.ParallelizeUntil(ctx, readers, len(report.Nodes), func(i int) {
		node := report.Nodes[i]
		node.Lease, node.Err = s.Source.Lease(ctx, node.Object.Name)
		node.State = s.Rules.Node(node.Object, node.Lease, now)
		if node.Err != nil {
			node.State.FencedBy = "" // Without its Lease, a taint proves nothing.
		}
		if withPods && node.State.Down() {
			var err error
			pods[i], err = s.Source.Pods(ctx, node.Object.Name)
			node.Err = cmp.Or(node.Err, err)
		}
	})
	for _, node := range report.Nodes {
		states = append(states, node.State)
	}
	report.Brake = s.Rules.Brake(states, now)
	return report, pods, context.Cause(ctx)
}

func (s *Surveyor) surveyPods(ctx context.Context, report *Report, node *Node, pods []*corev1.Pod, lookups *lookups) {
	surveyed := make([]*Pod, len(pods))
	workqueue.ParallelizeUntil(ctx, 4, len(pods), func(i int) {
		surveyed[i] = s.surveyPod(ctx, report, node, pods[i], lookups)
	})
	node.AllRemovable = node.Err == nil && node.State.Fenced()
	for i, pod := range surveyed {
		if node.AllRemovable && !verdict.Stays(pods[i], node.State) {
			node.AllRemovable = s.removable(pod, node)
		}
		if pod != nil {
			node.Pods = append(node.Pods, pod)
		}
	}
	slices.SortFunc(node.Pods, func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
}

func (s *Surveyor) removable(pod *Pod, node *Node) bool {
	if pod == nil || pod.Err != nil {
		return false
	}
	protection, _ := s.Rules.Protection(pod.Facts, node.State)
	return protection == ""
}

// surveyPod returns nil for a pod that is out of scope.
func (s *Surveyor) surveyPod(ctx context.Context, report *Report, node *Node, object *corev1.Pod, lookups *lookups) *Pod {
	if !s.Scope.mayCover(object) {
		return nil
	}
	pod := &Pod{Facts: verdict.Facts{Pod: object}}
	// Under the brake there may be very many pods, and no lookup would change their verdict.
	_, untouchable := verdict.Untouchable(node.State, report.Brake)
	needsFacts := !untouchable && node.Err == nil

	var err error
	if needsFacts || len(s.Scope.NamespaceLabels) > 0 {
		if pod.Namespace, err = lookups.namespace(ctx, object.Namespace); err == nil && !s.Scope.coversNamespace(pod.Namespace) {
			return nil
		}
	}
	if needsFacts && err == nil {
		pod.Evictable = object.DeletionTimestamp == nil && s.Evictable(object)
		if s.Thorough || !staysUnevicted(s.Rules.Pod(pod.Facts, node.State, report.Brake, report.Time)) {
			err = lookups.complete(ctx, s.Rules, &pod.Facts)
		}
	}
	switch {
	case err != nil:
		pod.Fail(err)
	case node.Err != nil:
		pod.Verdict = lookupFailed(node.Err)
	default:
		pod.Verdict = s.Rules.Pod(pod.Facts, node.State, report.Brake, report.Time)
	}
	return pod
}

// staysUnevicted tells the verdicts that no Job or claim can change.
func staysUnevicted(v verdict.Verdict) bool {
	switch v.Reason {
	case verdict.WaitingToEvict, verdict.WaitingForTaint, verdict.WaitingForToleration,
		verdict.NodeLost, verdict.ToleratesTaint, verdict.CreatedAfterDown, verdict.EvictorProtected:
		return true
	default:
		return false
	}
}

// Covers reports whether a pod that has been read again is still in scope.
func (s *Surveyor) Covers(facts verdict.Facts) bool {
	return s.Scope.mayCover(facts.Pod) && s.Scope.coversNamespace(facts.Namespace)
}
