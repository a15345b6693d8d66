package terminatingquota

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// requestTimeout is the API server's default limit on a request. A binding that
	// cannot be cancelled is taken to have failed if the pod is unbound after that long.
	requestTimeout = time.Minute
	outcomePoll    = time.Second
)

// awaitOutcome returns the node that a pod is bound to, or nothing, once no binding
// that names one of those versions of the pod can take effect any more. Finding the
// pod unbound does not prove that, as a binding may still be on its way.
func (p *plugin) awaitOutcome(pod *corev1.Pod, versions sets.Set[string]) (node string) {
	deadline := time.Now().Add(requestTimeout)
	_ = wait.PollUntilContextCancel(p.lifetime, outcomePoll, true, func(ctx context.Context) (bool, error) {
		timedOut := time.Now().After(deadline)
		current, err := p.livePod(ctx, pod)
		if err != nil || current == nil {
			return err == nil, nil
		}
		node = current.Spec.NodeName
		if node != "" || !versions.Has(current.ResourceVersion) || timedOut {
			return true, nil
		}
		return p.cancelBindings(ctx, current) == nil, nil
	})
	return node
}

// cancelBindings gives a pod a new version, unless it has one already. Either this
// write or a binding of that version succeeds, never both.
func (p *plugin) cancelBindings(ctx context.Context, pod *corev1.Pod) error {
	// The version in the message makes sure that the write changes something.
	condition := corev1apply.PodCondition().WithType(corev1.PodScheduled).WithStatus(corev1.ConditionFalse).WithReason(corev1.PodReasonSchedulerError).
		WithMessage(fmt.Sprintf("The binding of the pod's version %s got no clear answer, and was cancelled", pod.ResourceVersion))
	patch, err := json.Marshal(corev1apply.Pod(pod.Name, pod.Namespace).WithResourceVersion(pod.ResourceVersion).
		WithStatus(corev1apply.PodStatus().WithConditions(condition)))
	if err != nil {
		return err
	}
	return apicall.Caller{}.Write(ctx, func(ctx context.Context) error {
		_, err := p.clients.outcomes.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

// holdUntilTimeout keeps a pod charged after another binder has failed to bind it. That
// binding names no version, so it cannot be cancelled. The pod is tried again meanwhile.
func (p *plugin) holdUntilTimeout(pod *corev1.Pod) {
	p.cache.Hold(pod)
	go func() {
		if apicall.Sleep(p.lifetime, requestTimeout) && p.isUnbound(pod, func() bool { return p.cache.IsHeld(pod) }) {
			p.cache.Release(pod)
		}
	}()
}

// isUnbound asks the API server whether a pod is using no room, until it answers or the question no longer matters.
func (p *plugin) isUnbound(pod *corev1.Pod, matters func() bool) (unbound bool) {
	_ = wait.PollUntilContextCancel(p.lifetime, outcomePoll, true, func(ctx context.Context) (bool, error) {
		if !matters() {
			return true, nil
		}
		current, err := p.livePod(ctx, pod)
		unbound = err == nil && (current == nil || current.Spec.NodeName == "" || verdict.IsFinished(current))
		return err == nil, nil
	})
	return unbound
}

// livePod returns that very pod as the API server has it, or nil if it is gone.
func (p *plugin) livePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	current, err := apicall.Get(ctx, apicall.Caller{}, p.clients.outcomes.Pods(pod.Namespace).Get, pod.Name)
	if current == nil || current.UID != pod.UID {
		return nil, err
	}
	return current, nil
}

// cachedPod is livePod for the informer's store.
func (p *plugin) cachedPod(pod *corev1.Pod) *corev1.Pod {
	current, err := p.pods.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || current.UID != pod.UID {
		return nil
	}
	return current
}
