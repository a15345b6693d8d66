package terminatingquota

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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

// writer waits as long as the API server does, since admission webhooks can take most of that time.
var writer = apicall.Caller{WriteTimeout: requestTimeout}

// awaitOutcome returns the pod, or nil if it is gone, once no binding that names one of
// those versions can take effect any more. Finding the pod unbound does not prove that, as
// a binding may still be on its way. It gives up when the outcome no longer matters.
func (p *plugin) awaitOutcome(pod *corev1.Pod, versions sets.Set[string], matters func() bool) (_ *corev1.Pod, known bool) {
	deadline := time.Now().Add(requestTimeout)
	for matters() {
		timedOut := time.Now().After(deadline)
		current, err := p.livePod(p.lifetime, pod)
		if err == nil && current != nil && current.Spec.NodeName == "" && versions.Has(current.ResourceVersion) && !timedOut {
			err = p.cancelBindings(p.lifetime, current)
		}
		if err == nil {
			return current, true
		}
		if !apicall.Sleep(p.lifetime, outcomePoll) {
			break
		}
	}
	return nil, false
}

// cancelBindings gives a pod a new version, unless it has one already. Either this
// write or a binding of that version succeeds, never both.
func (p *plugin) cancelBindings(ctx context.Context, pod *corev1.Pod) error {
	// The version in the message makes sure that the write changes something.
	condition := corev1apply.PodCondition().WithType(corev1.PodScheduled).WithStatus(corev1.ConditionFalse).WithReason(corev1.PodReasonSchedulerError).
		WithMessage(fmt.Sprintf("The binding of the pod's version %s got no clear answer, and was cancelled", pod.ResourceVersion))
	wasFalse := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
	if !wasFalse {
		condition.WithLastTransitionTime(metav1.Now())
	}
	patch, err := json.Marshal(corev1apply.Pod(pod.Name, pod.Namespace).WithResourceVersion(pod.ResourceVersion).
		WithStatus(corev1apply.PodStatus().WithConditions(condition)))
	if err != nil {
		return err
	}
	return writer.Write(ctx, func(ctx context.Context) error {
		_, err := p.clients.outcomes.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

// holdUntilTimeout keeps a pod charged after the failure of a binding that names no
// version, and so cannot be cancelled. The pod is tried again meanwhile.
func (p *plugin) holdUntilTimeout(pod *corev1.Pod) {
	p.cache.Hold(pod)
	go func() {
		if apicall.Sleep(p.lifetime, requestTimeout) && p.isUnbound(pod, func() bool { return p.cache.IsHeld(pod) }) {
			p.cache.Release(pod)
		}
	}()
}

// isUnbound asks the API server whether a pod is using no room, until it answers or the question no longer matters.
func (p *plugin) isUnbound(pod *corev1.Pod, matters func() bool) bool {
	current, known := p.awaitOutcome(pod, nil, matters)
	return known && (current == nil || current.Spec.NodeName == "" || verdict.IsFinished(current))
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
