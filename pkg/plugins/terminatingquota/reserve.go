package terminatingquota

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/verdict"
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
	return nil
}

// Unreserve gives back a pod's room once the API server has said that the pod is
// not bound: a binding whose answer was lost may have taken place all the same.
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
	go func() {
		_ = wait.PollUntilContextCancel(p.lifetime, time.Second, true, func(ctx context.Context) (bool, error) {
			return p.forgetIfUnbound(ctx, request), nil
		})
	}()
}

// forgetIfUnbound ends a pod's charge if its binding did not take place. It
// returns false if the pod could not be read.
func (p *plugin) forgetIfUnbound(ctx context.Context, request *ledger.Request) bool {
	if !p.cache.IsAssumed(request) {
		return true
	}
	pod := request.Pod
	current, err := apicall.Get(ctx, apicall.Caller{}, p.client.CoreV1().Pods(pod.Namespace).Get, pod.Name)
	if err == nil && (current == nil || current.UID != pod.UID || current.Spec.NodeName == "" || verdict.IsFinished(current)) {
		p.cache.Forget(request)
	}
	return err == nil
}
