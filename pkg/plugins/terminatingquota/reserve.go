package terminatingquota

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/quota/profile"
)

var _ fwk.ReservePlugin = (*plugin)(nil)

// Reserve checks again and charges the pod, in one step.
func (p *plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if !state.IsPodGroupSchedulingCycle() { // A gang's cycle also reserves the pods that preempt.
		p.last.remove(pod)
	}
	seen, status := readCycle(state)
	if status != nil {
		return status
	}
	if p.refusesNode(ctx, pod, node) {
		// This is an error, so that the pod is tried again without waiting for an event.
		return fwk.AsStatus(fmt.Errorf("node %s has just gone down", node))
	}
	reserved, refusals := p.cache.Reserve(seen.Request, node)
	if len(refusals) > 0 {
		return p.keepWaiting(pod, refusals)
	}
	seen.reserved = reserved
	if !p.reachesBind(pod) {
		// This may be the last check. From here on the binding may leave, so no other pod can have its room.
		return fwk.AsStatus(p.cache.CheckBinding(pod))
	}
	return nil
}

// reachesBind reports whether the plugin's Bind is called for a pod. An extender that binds comes before every plugin.
func (p *plugin) reachesBind(pod *corev1.Pod) bool {
	whole := p.profiles[pod.Spec.SchedulerName]
	binds := func(e fwk.Extender) bool { return e.IsBinder() && e.IsInterested(pod) }
	return whole != nil && p.roles()[pod.Spec.SchedulerName] != profile.Reserves && !slices.ContainsFunc(whole.Extenders(), binds)
}

// Unreserve gives back a pod's room once the API server has said that the pod is
// not bound: a binding whose answer was lost may have taken place all the same.
// If Bind knew the outcome, it has dealt with the charge, and nothing is asked.
func (p *plugin) Unreserve(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) {
	seen, status := readCycle(state)
	if status != nil || seen.reserved == nil {
		return
	}
	request := seen.reserved
	if state.IsPodGroupSchedulingCycle() {
		p.cache.Forget(request) // A gang's cycle only tries its pods out, and binds none.
		return
	}
	if seen.leftToOtherBinder {
		p.holdUntilTimeout(request.Pod)
	}
	go func() {
		if p.isUnbound(request.Pod, func() bool { return p.cache.IsAssumed(request) }) {
			p.cache.Forget(request)
		}
	}()
}
