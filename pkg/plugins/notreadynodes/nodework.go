package notreadynodes

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// settle is how long watches get to show a write before the same is tried again.
const settle = 500 * time.Millisecond

// nodeWork is what one pass does on one node.
type nodeWork struct {
	*pass
	node    *plan.Node
	recheck *recheck
	// removals bounds the removal calls under way, over all namespaces.
	removals *semaphore.Weighted
}

func newNodeWork(p *pass, node *plan.Node) *nodeWork {
	return &nodeWork{
		pass:     p,
		node:     node,
		recheck:  &recheck{plugin: p.plugin, surveyed: node},
		removals: semaphore.NewWeighted(podsAtOnce),
	}
}

// forEach calls do for 0 to n-1, each in a slot. It makes no more calls once ctx has ended.
func forEach(ctx context.Context, slots *semaphore.Weighted, n int, do func(i int)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for i := range n {
		if slots.Acquire(ctx, 1) != nil {
			return
		}
		calls.Go(func() {
			defer slots.Release(1)
			do(i)
		})
	}
}

// reread returns the pod as it is now, or errOvertaken if it is gone or another has its name.
func (w *nodeWork) reread(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	current, err := apicall.Get(ctx, w.live.Caller, w.live.Client.CoreV1().Pods(pod.Namespace).Get, pod.Name)
	switch {
	case err != nil:
		return nil, podError("reading", pod, err)
	case current == nil || current.UID != pod.UID:
		return nil, errOvertaken
	}
	return current, nil
}

// giveUp ends the work on a pod that err has cut short.
func (w *nodeWork) giveUp(ctx context.Context, action string, pod *corev1.Pod, err error) {
	switch {
	case errors.Is(err, errOvertaken):
		klog.FromContext(ctx).V(1).Info("Leaving a pod, as it or its node has changed", "pod", klog.KObj(pod))
		w.release(task{action, pod.UID}, w.clock.Now().Add(settle), nil)
	case apicall.Refused(err):
		w.block(ctx, action, pod, refusal(err.Error()), w.clock.Now().Add(retryLater))
	default:
		w.metrics.count(action, resultFailed)
		w.fail(ctx, aboutPod(pod, w.node), err)
		w.release(task{action, pod.UID}, w.retryTime(err), nil)
	}
}

func (w *nodeWork) block(ctx context.Context, action string, pod *corev1.Pod, v verdict.Verdict, retry time.Time) {
	w.metrics.count(action, resultBlocked)
	w.tell(ctx, evictionBlocked(pod, w.node, v))
	w.release(task{action, pod.UID}, retry, &v)
}
