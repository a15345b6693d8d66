package terminatingquota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Preemption scores no node, and the victims on a silent node may never go. So
// Filter refuses silent nodes to preemption, and PostFilter tries preemption again
// with them if no other node would do.

var (
	_ fwk.PreFilterExtensions = (*plugin)(nil)
	_ fwk.PostFilterPlugin    = (*plugin)(nil)
)

const preemptingKey = stateKey + "/preempting"

// preempting marks the copy of a cycle's state in which preemption tries out one node.
type preempting struct{}

func (preempting) Clone() fwk.StateData { return preempting{} }

func (p *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return p }

func (p *plugin) AddPod(context.Context, fwk.CycleState, *corev1.Pod, fwk.PodInfo, fwk.NodeInfo) *fwk.Status {
	return nil
}

// RemovePod is called only by preemption.
func (p *plugin) RemovePod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	state.Write(preemptingKey, preempting{})
	return nil
}

func spareIfSilent(state fwk.CycleState, seen *cycle, node fwk.NodeInfo) *fwk.Status {
	if !seen.Silent[node.Node().Name] || seen.allowSilent.Load() {
		return nil
	}
	if _, err := state.Read(preemptingKey); err != nil {
		return nil
	}
	seen.sparedSilent.Store(true)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were silent")
}

// PostFilter runs after the stock plugins, and so only if preemption has found no node.
func (p *plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	seen, status := readCycle(state) // Another plugin may have refused the pod before our PreFilter.
	profile := p.profiles[pod.Spec.SchedulerName]
	if status != nil || profile == nil || !seen.sparedSilent.Load() || seen.allowSilent.Swap(true) {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	return profile.RunPostFilterPlugins(ctx, state, pod, statuses)
}
