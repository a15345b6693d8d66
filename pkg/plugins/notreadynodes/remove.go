package notreadynodes

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// removeAll force-removes terminating pods. Each namespace goes at its own pace,
// as each has its own quota to wait for.
func (w *nodeWork) removeAll(ctx context.Context, pods []plan.Pod) {
	if w.removing.Acquire(ctx, 1) != nil {
		return
	}
	defer w.removing.Release(1)

	byNamespace := map[string][]plan.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Pod.Namespace] = append(byNamespace[pod.Pod.Namespace], pod)
	}
	start := w.clock.Now()
	var batches sync.WaitGroup
	for namespace, batch := range byNamespace {
		batches.Go(func() { w.removeBatch(ctx, namespace, batch, start) })
	}
	batches.Wait()
}

// removeBatch marks pods Failed, lets the quota catch up, then deletes them.
//
// An owner whose creates are being refused tries again once for each change to
// its pod, and then backs off for minutes. Failing the pod frees the quota, so
// that the try which the deletion sets off finds room.
func (w *nodeWork) removeBatch(ctx context.Context, namespace string, pods []plan.Pod, start time.Time) {
	var quotas *corev1.ResourceQuotaList
	err := w.refreshNamespace(ctx, namespace, pods)
	if err == nil {
		quotas, err = w.listQuotas(ctx, namespace)
	}
	if err != nil {
		for _, pod := range pods {
			w.giveUp(ctx, actionRemove, pod.Pod, err)
		}
		return
	}

	var mu sync.Mutex
	var marked []*plan.Pod
	var released []*corev1.Pod
	forEach(ctx, w.removals, len(pods), func(i int) {
		pod, before := &pods[i], pods[i].Pod
		if err := w.markFailed(ctx, pod, start); err != nil {
			w.giveUp(ctx, actionRemove, pod.Pod, err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		marked, released = append(marked, pod), append(released, before)
	})
	w.awaitRelease(ctx, quotas, released)

	start = w.clock.Now()
	forEach(ctx, w.removals, len(marked), func(i int) {
		pod := marked[i]
		if err := w.finishRemoval(ctx, pod, start); err != nil {
			w.giveUp(ctx, actionRemove, pod.Pod, err)
			return
		}
		w.release(task{actionRemove, pod.Pod.UID}, w.clock.Now().Add(settle), nil)
	})
}

// refreshNamespace lets a namespace opt out while its pods are queued.
func (w *nodeWork) refreshNamespace(ctx context.Context, name string, pods []plan.Pod) error {
	namespace, err := apicall.Get(ctx, w.live.Caller, w.live.Client.CoreV1().Namespaces().Get, name)
	if err != nil {
		return fmt.Errorf("reading namespace %q: %w", name, err)
	}
	for i := range pods {
		pods[i].Namespace = namespace
	}
	return nil
}

// markFailed patches the very version of the pod that the verdict was given on.
// If the pod has changed since, perhaps to opt out, it decides again.
func (w *nodeWork) markFailed(ctx context.Context, pod *plan.Pod, start time.Time) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		v, err := w.recheck.confirm(ctx, verdict.Remove, pod.Facts, start)
		if err != nil {
			return err
		}
		if pod.Verdict = v; isMarked(pod.Pod) {
			return nil
		}
		patched, err := w.patchPod(ctx, pod.Pod, failedPatch(pod.Pod, v, w.clock.Now()), "status")
		switch {
		case err == nil:
			pod.Pod = patched
			return nil
		case isGone(err):
			return errOvertaken
		case !apierrors.IsConflict(err) || attempt == attempts:
			return podError("marking as Failed", pod.Pod, err)
		}
		current, err := w.reread(ctx, pod.Pod)
		if err != nil {
			return err
		}
		pod.Pod = current
	}
}

func (w *nodeWork) finishRemoval(ctx context.Context, pod *plan.Pod, start time.Time) error {
	v, err := w.recheck.verdict(ctx, pod.Facts, start)
	if err != nil {
		return err
	}
	// Someone else may have deleted it with no grace, so that failing it was all that was left to do.
	if v.Action != verdict.Remove && v.Reason != verdict.FinalizerBlocked {
		return errOvertaken
	}
	if err := w.deleteNow(ctx, pod.Pod); err != nil {
		return err
	}
	w.removed(ctx, pod)
	if err := w.dropFinalizers(ctx, pod); !errors.Is(err, errOvertaken) {
		return err
	}
	return nil
}

func (w *nodeWork) removed(ctx context.Context, pod *plan.Pod) {
	if w.tell(ctx, forceRemoved(pod, w.node)) {
		w.metrics.removed(w.clock.Since(pod.Verdict.At))
	}
}

func (w *nodeWork) deleteNow(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	err := w.live.Caller.Write(ctx, func(ctx context.Context) error {
		return w.live.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	})
	// A conflict means that another pod has the name, so this one is gone.
	if err != nil && !isGone(err) && !apierrors.IsConflict(err) {
		return podError("deleting", pod, err)
	}
	return nil
}

// dropFinalizers takes off the finalizers that the policy names, and reports a pod that stays.
func (w *nodeWork) dropFinalizers(ctx context.Context, pod *plan.Pod) error {
	removable, others := w.rules.Finalizers(pod.Pod)
	if len(removable) > 0 {
		if _, err := w.patchPod(ctx, pod.Pod, finalizerPatch(pod.Pod, removable)); err != nil && !isGone(err) {
			return podError("removing finalizers from", pod.Pod, err)
		}
	}
	if len(others) == 0 {
		return nil
	}
	if err := w.refresh(ctx, pod, time.Time{}); err != nil {
		return err
	}
	w.explain(ctx, w.node, pod, w.clock.Now())
	return nil
}

func isGone(err error) bool {
	return !apicall.Refused(err) && (apierrors.IsNotFound(err) || apicall.Replaced(err))
}
