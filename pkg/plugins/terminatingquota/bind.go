package terminatingquota

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/profile"
)

const (
	// checkValidity is the longest time between a binding's last check and its leaving.
	checkValidity = time.Second
	// maxThrottledCalls is how often a binding is taken up again while the API server
	// answers 429. It gives about as many attempts as client-go would make.
	maxThrottledCalls = 4
)

var _ fwk.BindPlugin = (*plugin)(nil)

// Bind checks a pod for the last time. After Reserve, a binding can wait for the
// scheduler's request limit for as long as a burst lasts, and DefaultBinder has no
// hook after that wait. So the plugin binds in its place. It replaces no other binder.
func (p *plugin) Bind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	switch p.roles()[pod.Spec.SchedulerName] {
	case profile.SendsBindings:
		return bindStatus(p.bind(ctx, pod, node))
	case profile.ChecksBindings:
		seen, status := readCycle(state)
		if status != nil {
			return status
		}
		if err := p.checkBinding(ctx, p.cachedPod(pod), node); err != nil {
			return bindStatus(err)
		}
		seen.leftToOtherBinder = true
	}
	return fwk.NewStatus(fwk.Skip)
}

// BindWith is for lifeboat-scheduler to call with an extender's binding, which passes no Bind plugin.
func (p *plugin) BindWith(binding *corev1.Binding, send func(*corev1.Binding) error) error {
	pod := p.cachedPod(&corev1.Pod{ObjectMeta: binding.ObjectMeta})
	if pod != nil && p.roles()[pod.Spec.SchedulerName] == profile.None {
		return send(binding)
	}
	if err := p.checkBinding(p.lifetime, pod, binding.Target.Name); err != nil {
		return err
	}
	err := send(binding)
	if err != nil {
		p.holdUntilTimeout(pod)
	}
	return err
}

// bindStatus makes a withdrawn binding a rejection, which the framework does not log as a failure.
func bindStatus(err error) *fwk.Status {
	if errors.Is(err, quota.ErrBindingWithdrawn) {
		return fwk.NewStatus(fwk.Unschedulable).WithError(err)
	}
	return fwk.AsStatus(err)
}

// checkBinding takes the pod's latest version, which is nil if the pod is gone.
func (p *plugin) checkBinding(ctx context.Context, pod *corev1.Pod, node string) error {
	switch {
	case pod == nil || pod.Spec.NodeName != "":
		return fmt.Errorf("%w: the pod is gone or bound", quota.ErrBindingWithdrawn)
	case p.refusesNode(ctx, pod, node):
		return fmt.Errorf("%w: node %s is down or gone", quota.ErrBindingWithdrawn, node)
	}
	return p.cache.CheckBinding(pod)
}

// bind returns only once it is known whether the pod is bound. Until then the pod
// keeps its room, in the quota and on the node.
func (p *plugin) bind(ctx context.Context, pod *corev1.Pod, node string) error {
	b := &binding{plugin: p, pod: pod, node: node, unanswered: sets.New[string]()}
	var err error
	for calls := 1; ; calls++ {
		err = apicall.Caller{}.GuardedWrite(ctx, func() (time.Duration, error) { return checkValidity, b.prepare(ctx) }, b.send)
		if !apierrors.IsTooManyRequests(err) || calls == maxThrottledCalls || !apicall.Sleep(ctx, apicall.RetryDelay(err)) {
			break
		}
	}
	if err != nil && len(b.unanswered) > 0 && p.awaitOutcome(pod, b.unanswered) == node {
		return nil
	}
	return err
}

// binding is the attempts to bind one pod to one node. Each names the version of the
// pod that was checked, and so can never take effect once the pod has another.
type binding struct {
	*plugin
	pod  *corev1.Pod
	node string

	// version is the resourceVersion for the next attempt.
	version string
	// conflicted is set if the last attempt named an old version, as the informer was behind.
	conflicted bool
	// unanswered are the versions named by the attempts that may still take effect.
	unanswered sets.Set[string]
}

// prepare waits for the request limit, and then checks the binding. After a conflict
// the pod does not queue again: the limit of the client that reads it sets the pace.
func (b *binding) prepare(ctx context.Context) (err error) {
	var current *corev1.Pod
	if b.conflicted {
		current, err = b.livePod(ctx, b.pod)
	} else {
		err = b.clients.limiter.Wait(ctx)
		current = b.cachedPod(b.pod)
	}
	if err != nil {
		return err
	}
	if err := b.checkBinding(ctx, current, b.node); err != nil {
		return err
	}
	b.version = current.ResourceVersion
	return nil
}

func (b *binding) send(ctx context.Context) error {
	err := b.clients.bindings.Pods(b.pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.pod.Namespace, Name: b.pod.Name, UID: b.pod.UID, ResourceVersion: b.version},
		Target:     corev1.ObjectReference{Kind: "Node", Name: b.node},
	}, metav1.CreateOptions{})
	b.conflicted = apierrors.IsConflict(err)
	if apicall.Uncertain(err) {
		b.unanswered.Insert(b.version)
	}
	return err
}
