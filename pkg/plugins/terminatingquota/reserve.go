package terminatingquota

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

var _ fwk.ReservePlugin = (*plugin)(nil)

// Reserve checks again and charges the pod, in one step.
func (p *plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	p.unplaced = nil
	seen, status := readCycle(state)
	if status != nil {
		return status
	}
	if p.refusesNode(ctx, pod, node) {
		// This is an error, so that the pod is tried again without waiting for an event.
		return fwk.AsStatus(fmt.Errorf("node %s has just gone down", node))
	}
	if refusals := p.cache.Reserve(seen.Request, node); len(refusals) > 0 {
		return p.keepWaiting(pod, refusals)
	}
	return nil
}

// Unreserve gives back a pod's room once the API server has said that the pod is
// not bound: a binding whose answer was lost may have taken place all the same.
func (p *plugin) Unreserve(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) {
	seen, status := readCycle(state)
	if status != nil {
		return
	}
	go func() {
		_ = wait.PollUntilContextCancel(p.lifetime, time.Second, true, func(ctx context.Context) (bool, error) {
			return p.forgetIfUnbound(ctx, seen.Request), nil
		})
	}()
}

// forgetIfUnbound ends a pod's charge if its binding did not take place. It
// returns false if the pod could not be read.
func (p *plugin) forgetIfUnbound(ctx context.Context, request *quota.Request) bool {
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

// chargeNominee charges the pod of the last cycle if it has preempted others and
// waits for them to go. Otherwise every pod of a burst would preempt for room
// that only one of them can have.
func (p *plugin) chargeNominee(nodes []fwk.NodeInfo) {
	last := p.unplaced
	if p.unplaced = nil; last == nil {
		return
	}
	for _, node := range nodes {
		for _, nominee := range p.nominator.NominatedPodsForNode(node.Node().Name) {
			if nominee.GetPod().UID == last.Pod.UID {
				p.cache.Nominate(last, node.Node().Name)
				p.dropIfGone(last.Pod)
				return
			}
		}
	}
}
