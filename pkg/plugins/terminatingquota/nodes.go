package terminatingquota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"lifeboat.dev/lifeboat/internal/quota/waiting"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

var (
	_ fwk.FilterPlugin      = (*plugin)(nil)
	_ fwk.PreScorePlugin    = (*plugin)(nil)
	_ fwk.ScorePlugin       = (*plugin)(nil)
	_ fwk.SignPlugin        = (*plugin)(nil)
	_ fwk.EnqueueExtensions = (*plugin)(nil)
)

// Filter refuses a down node without waiting for its taint, and a silent node in the first attempt at preemption.
func (p *plugin) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	seen, status := readCycle(state)
	if status != nil {
		return status
	}
	if name := node.Node().Name; seen.Down[name] && p.refusesNode(ctx, pod, name) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were down")
	}
	return spareIfSilent(state, seen, node)
}

// refusesNode reports whether a node is down and the pod does not tolerate that. It asks
// the informer's store, which is ahead of the snapshot, the cache and the queueing hints.
func (p *plugin) refusesNode(ctx context.Context, pod *corev1.Pod, name string) bool {
	node, err := p.nodes.Get(name)
	if err != nil {
		return true
	}
	ready, _ := verdict.Readiness(node)
	taint := verdict.DownTaint(ready, corev1.TaintEffectNoSchedule)
	return ready != corev1.ConditionTrue && !corev1helpers.TolerationsTolerateTaint(klog.FromContext(ctx), pod.Spec.Tolerations, &taint, false)
}

// PreScore skips scoring while no node is silent, which is nearly always.
func (p *plugin) PreScore(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	seen, status := readCycle(state)
	if status == nil && len(seen.Silent) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	return status
}

// Score puts silent nodes last. They are not refused, as a silent node may be alive.
func (p *plugin) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	seen, status := readCycle(state)
	if status != nil || seen.Silent[node.Node().Name] {
		return fwk.MinScore, status
	}
	return fwk.MaxScore, nil
}

func (p *plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }

// SignPod keeps batching on. The quota is checked for each pod regardless, so
// only tolerations bear on which nodes suit it.
func (p *plugin) SignPod(_ context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: fwk.TolerationsSignerName, Value: fwk.TolerationsSigner(pod)}}, nil
}

// EventsToRegister requeues the pods that Filter refused. Pods that wait for quota
// are woken by the cache, because a queueing hint could run before the cache has seen the event.
func (p *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeCondition}, QueueingHintFn: p.afterNodeChange},
		{Event: fwk.ClusterEvent{Resource: fwk.Pod, ActionType: fwk.UpdatePodToleration}, QueueingHintFn: afterNewToleration},
	}, nil
}

func (p *plugin) afterNodeChange(_ klog.Logger, pod *corev1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
	old, updated, err := schedutil.As[*corev1.Node](oldObj, newObj)
	if err != nil {
		return fwk.Queue, err
	}
	if p.cache.StateOf(pod) == waiting.Refused || old != nil && readyStatus(old) == readyStatus(updated) {
		return fwk.QueueSkip, nil
	}
	return fwk.Queue, nil
}

func afterNewToleration(_ klog.Logger, pod *corev1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
	_, updated, err := schedutil.As[*corev1.Pod](oldObj, newObj)
	if err != nil || updated.UID == pod.UID {
		return fwk.Queue, err
	}
	return fwk.QueueSkip, nil
}

func readyStatus(node *corev1.Node) corev1.ConditionStatus {
	status, _ := verdict.Readiness(node)
	return status
}
