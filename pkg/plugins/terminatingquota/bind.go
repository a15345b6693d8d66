package terminatingquota

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	// maxAttempts is about as many as client-go makes while the API server answers 429.
	maxAttempts = 12
	// maxConflicts is after how many conflicts a binding stops naming a version. The first may
	// come from an informer that is behind. After that, the pod changes faster than it can be bound.
	maxConflicts = 2
	// A binding with no clear answer is tried up to maxUnclear times, unclearDelay apart,
	// unless an attempt has taken longer than slowFailure.
	maxUnclear   = 3
	unclearDelay = 400 * time.Millisecond
	slowFailure  = 4 * time.Second
	// withdrawalGrace is how long a withdrawn pod's room is kept for a cycle that may never come, as
	// another plugin can keep the pod out of the queue. It is longer than the scheduler's default back-off.
	withdrawalGrace = 15 * time.Second
)

var errGoneOrBound = fmt.Errorf("%w: the pod is gone or bound", quota.ErrBindingWithdrawn)

var _ fwk.BindPlugin = (*plugin)(nil)

// Bind checks a pod for the last time. After Reserve, a binding can wait for the
// scheduler's request limit for as long as a burst lasts, and DefaultBinder has no
// hook after that wait. So the plugin binds in its place. It replaces no other binder.
func (p *plugin) Bind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	role := p.roles()[pod.Spec.SchedulerName]
	if role != profile.SendsBindings && role != profile.ChecksBindings {
		return fwk.NewStatus(fwk.Skip)
	}
	seen, status := readCycle(state)
	if status != nil {
		return status
	}
	var err error
	if role == profile.SendsBindings {
		b := &binding{plugin: p, pod: pod, node: node, hasQuota: seen.HasQuota}
		err = b.run(ctx)
	} else {
		err = p.checkBinding(ctx, p.cachedPod(pod), node)
		seen.leftToOtherBinder = err == nil
	}
	switch {
	case seen.leftToOtherBinder:
		return fwk.NewStatus(fwk.Skip)
	case errors.Is(err, quota.ErrBindingWithdrawn):
		p.withdrawBinding(pod)
		return fwk.NewStatus(fwk.Unschedulable).WithError(err) // The framework does not log a rejection as a failure.
	case err != nil:
		p.cache.Forget(seen.reserved)
	}
	return fwk.AsStatus(err)
}

// BindWith is for lifeboat-scheduler to call with an extender's binding, which passes no Bind plugin.
func (p *plugin) BindWith(binding *corev1.Binding, send func(*corev1.Binding) error) error {
	named := &corev1.Pod{ObjectMeta: binding.ObjectMeta}
	pod := p.cachedPod(named)
	if pod != nil && p.roles()[pod.Spec.SchedulerName] == profile.None {
		return send(binding)
	}
	if err := p.checkBinding(p.lifetime, pod, binding.Target.Name); err != nil {
		p.withdrawBinding(named)
		return err
	}
	err := send(binding)
	if err != nil {
		p.holdUntilTimeout(pod)
	}
	return err
}

// withdrawBinding keeps a pod's room for its next cycle. Otherwise a waiting pod would take it, whatever its priority.
func (p *plugin) withdrawBinding(pod *corev1.Pod) {
	if request := p.cache.WithdrawBinding(pod); request != nil {
		p.dropIfGone(pod)
		time.AfterFunc(withdrawalGrace, func() { p.cache.Forget(request) })
	}
}

// checkBinding takes the pod's latest version, which is nil if the pod is gone.
func (p *plugin) checkBinding(ctx context.Context, pod *corev1.Pod, node string) error {
	switch {
	case pod == nil || pod.Spec.NodeName != "":
		return errGoneOrBound
	case p.refusesNode(ctx, pod, node):
		return fmt.Errorf("%w: node %s is down or gone", quota.ErrBindingWithdrawn, node)
	}
	return p.cache.CheckBinding(pod)
}

// binding is the attempts to bind one pod to one node. An attempt that names the version
// of the pod that was checked can never take effect once the pod has another.
type binding struct {
	*plugin
	pod      *corev1.Pod
	node     string
	hasQuota bool

	conflicts int
	// unanswered has the version, or the empty string, of each attempt that may still take effect.
	unanswered []string
}

// run returns an error only once no attempt can take effect any more, or the pod is held
// for those that can. Until then the pod keeps its room, in the quota and on the node.
func (b *binding) run(ctx context.Context) error {
	err := b.send(ctx)
	if err == nil || len(b.unanswered) == 0 {
		return err
	}
	current, _ := b.awaitOutcome(b.pod, sets.New(b.unanswered...), func() bool { return true })
	if current != nil && current.Spec.NodeName == b.node {
		return nil
	}
	if slices.Contains(b.unanswered, "") {
		b.holdUntilTimeout(b.pod)
	}
	if current != nil && current.Spec.NodeName != "" {
		return errGoneOrBound
	}
	return err
}

// send makes attempts until one succeeds, a check fails, or another would not help.
func (b *binding) send(ctx context.Context) error {
	conflicted := false
	for attempts := 1; ; attempts++ {
		version, err := b.prepare(ctx, conflicted)
		if err != nil {
			return err
		}
		start := time.Now()
		err = b.attempt(ctx, version)
		conflicted = apierrors.IsConflict(err) && !apicall.Refused(err)
		var delay time.Duration
		switch {
		case conflicted:
			b.conflicts++
		case apicall.Uncertain(err):
			b.unanswered, delay = append(b.unanswered, version), unclearDelay
			if len(b.unanswered) == maxUnclear || time.Since(start) > slowFailure {
				return err
			}
		case apierrors.IsTooManyRequests(err):
			delay = apicall.RetryDelay(err)
		default:
			return err
		}
		if attempts == maxAttempts || !apicall.Sleep(ctx, delay) {
			return err
		}
	}
}

// prepare waits for the request limit, checks the binding, and returns the version to name, if any.
// After a conflict the pod does not queue again: the limit of the client that reads it sets the pace.
func (b *binding) prepare(ctx context.Context, conflicted bool) (version string, err error) {
	var current *corev1.Pod
	if conflicted {
		current, err = b.livePod(ctx, b.pod)
	} else {
		err = b.clients.awaitLimiter(ctx)
		current = b.cachedPod(b.pod)
	}
	if err != nil {
		return "", err
	}
	if err := b.checkBinding(ctx, current, b.node); err != nil {
		return "", err
	}
	if !b.hasQuota || b.conflicts >= maxConflicts {
		return "", nil
	}
	return current.ResourceVersion, nil
}

// attempt sends the binding once, and not at all if it cannot leave within checkValidity.
func (b *binding) attempt(ctx context.Context, version string) error {
	return writer.WriteOnce(ctx, checkValidity, func(ctx context.Context) error {
		return b.clients.bindings.Pods(b.pod.Namespace).Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: b.pod.Namespace, Name: b.pod.Name, UID: b.pod.UID, ResourceVersion: version},
			Target:     corev1.ObjectReference{Kind: "Node", Name: b.node},
		}, metav1.CreateOptions{})
	})
}
