package notreadynodes

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"sigs.k8s.io/descheduler/pkg/descheduler/evictions"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// evictAll evicts pods, and removes those whose removal is due too. It removes
// them as they come, so that none waits for another's eviction.
func (w *nodeWork) evictAll(ctx context.Context, pods []plan.Pod) {
	due := make(chan plan.Pod, len(pods))
	go func() {
		defer close(due)
		if w.evicting.Acquire(ctx, 1) != nil {
			return
		}
		defer w.evicting.Release(1)
		start := w.clock.Now()
		forEach(ctx, w.host.EvictionSlots, len(pods), func(i int) {
			if w.evict(ctx, &pods[i], start) {
				due <- pods[i]
			}
		})
	}()
	for first := range due {
		batch := []plan.Pod{first}
		for len(due) > 0 {
			batch = append(batch, <-due)
		}
		w.work.Go(func() { w.removeAll(ctx, batch) })
		time.Sleep(batchWindow)
	}
}

// batchWindow gathers evicted pods into batches, each of which costs a few reads.
const batchWindow = 50 * time.Millisecond

// evict reports whether the pod, which it brings up to date, is now to be removed.
func (w *nodeWork) evict(ctx context.Context, pod *plan.Pod, start time.Time) bool {
	err := w.refresh(ctx, pod, start)
	if err == nil && pod.Verdict.Action == verdict.Evict {
		var limit *verdict.Verdict
		if limit, err = w.callEvictor(ctx, pod.Pod); limit != nil {
			w.block(ctx, actionEvict, pod.Pod, *limit, w.limitsReset())
			return false
		}
		if err == nil {
			w.metrics.count(actionEvict, resultDone)
			klog.FromContext(ctx).Info("Evicted a pod", "pod", klog.KObj(pod.Pod), "why", pod.Verdict.Detail)
			// With no grace period, the eviction was the removal.
			if err = w.refresh(ctx, pod, start); errors.Is(err, errOvertaken) && verdict.EvictionRemoves(pod.Pod) {
				w.removed(ctx, pod)
			}
		}
	}
	switch {
	case apicall.RefusedByBudget(err):
		w.block(ctx, actionEvict, pod.Pod, refusal(w.nameBudgets(ctx, pod.Pod, err)), w.clock.Now().Add(retryLater))
	case err != nil:
		w.giveUp(ctx, actionEvict, pod.Pod, err)
	// A loop needs no help: it has been woken by the eviction.
	case pod.Verdict.Action == verdict.Remove && w.host.Loop == nil:
		return true
	default:
		w.explain(ctx, w.node, pod, w.clock.Now())
		w.release(task{actionEvict, pod.Pod.UID}, w.clock.Now().Add(retryLater), nil)
	}
	return false
}

// refresh reads a pod again and renews its verdict. In a foreign descheduler this
// is also all that keeps an eviction from a new pod of the same name.
func (w *nodeWork) refresh(ctx context.Context, pod *plan.Pod, start time.Time) error {
	current, err := w.reread(ctx, pod.Pod)
	if err != nil {
		return err
	}
	pod.Pod = current
	pod.Evictable = pod.Evictable && w.host.PodEvictor.Filter(current)
	pod.Verdict, err = w.recheck.verdict(ctx, pod.Facts, start)
	return err
}

// callEvictor returns a verdict if one of the policy's limits stands in the way.
func (p *plugin) callEvictor(ctx context.Context, pod *corev1.Pod) (limit *verdict.Verdict, err error) {
	err = p.live.Caller.Write(ctx, func(ctx context.Context) error {
		limit, err = p.tryEviction(ctx, pod)
		return err
	})
	switch {
	case err == nil || apicall.Refused(err):
		return limit, err
	// A namespace that is being deleted takes no evictions, and deletes its pods itself.
	case isGone(err) || apierrors.IsConflict(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil, errOvertaken
	}
	return nil, podError("evicting", pod, err)
}

func (p *plugin) tryEviction(ctx context.Context, pod *corev1.Pod) (limit *verdict.Verdict, err error) {
	err = p.host.PodEvictor.Evict(ctx, pod, evictions.EvictOptions{StrategyName: PluginName})
	if name := limitName(err); name != "" {
		return &verdict.Verdict{Action: verdict.Leave, Reason: verdict.EvictionLimit, Detail: "the policy's " + name + " has been reached"}, nil
	}
	return nil, err
}

func limitName(err error) string {
	switch {
	case errors.As(err, new(*evictions.EvictionNodeLimitError)):
		return "maxNoOfPodsToEvictPerNode"
	case errors.As(err, new(*evictions.EvictionNamespaceLimitError)):
		return "maxNoOfPodsToEvictPerNamespace"
	case errors.As(err, new(*evictions.EvictionTotalLimitError)):
		return "maxNoOfPodsToEvictTotal"
	}
	return ""
}

func (p *plugin) limitsReset() time.Time {
	if p.host.Loop == nil {
		return p.clock.Now()
	}
	return p.host.Loop.NextReset()
}

// nameBudgets finds out who refused, which the API server does not always say.
func (p *plugin) nameBudgets(ctx context.Context, pod *corev1.Pod, refused error) string {
	if budgets, err := p.listBudgets(ctx, pod.Namespace); err == nil {
		if covering := budgets.covering(pod); len(covering) > 0 {
			return covering.refusal()
		}
	}
	if cause, found := apierrors.StatusCause(refused, policyv1.DisruptionBudgetCause); found {
		return cause.Message
	}
	return refused.Error()
}

func refusal(detail string) verdict.Verdict {
	return verdict.Verdict{Action: verdict.Leave, Reason: verdict.EvictionBlocked, Detail: text.Shorten(text.Clean(detail), 500)}
}

func podError(doing string, pod *corev1.Pod, err error) error {
	return fmt.Errorf("%s pod %s/%s: %w", doing, pod.Namespace, pod.Name, err)
}
