package recovery

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// removal is the force removal of one terminating pod.
type removal struct {
	*worker
	// current is the latest version of the pod, and verdict the latest verdict on it.
	current *corev1.Pod
	verdict verdict.Verdict
}

// remove marks a pod Failed, lets its quotas catch up, and then deletes it.
//
// An owner whose creates are being refused tries again once for each change to
// its pod, and then backs off for minutes. Failing the pod frees the quota, so
// that the try which the deletion sets off finds room.
func (w *worker) remove(ctx context.Context) error {
	release, err := w.quotas.newRelease(w.pod)
	if err != nil {
		return err
	}
	defer release.close()
	r := &removal{worker: w, current: w.pod, verdict: w.planned}
	if err := r.markFailed(ctx, release); err != nil {
		return w.podError("marking as Failed", err)
	}
	if err := release.wait(ctx); err != nil {
		w.fail(about(w.node, nil), err) // The removal goes on whatever comes of the wait.
	}
	if err := r.delete(ctx); err != nil {
		return w.podError("deleting", err)
	}
	w.reportRemoval(r.verdict)
	return w.podError("removing finalizers from", r.removeFinalizers(ctx))
}

// confirm is the guard of each write.
func (r *removal) confirm() (time.Duration, error) {
	v, validFor, err := r.check.Verdict(r.current)
	// Someone else may have deleted the pod with no grace, so that failing it was all that was left to do.
	if err == nil && v.Action != verdict.Remove && v.Reason != verdict.FinalizerBlocked {
		return 0, plan.ErrStale
	}
	if v.Action == verdict.Remove {
		r.verdict = v
	}
	return validFor, err
}

// markFailed patches the very version of the pod that the verdict was given on.
// If the pod has changed since, perhaps to opt out, it decides again.
func (r *removal) markFailed(ctx context.Context, release *release) (err error) {
	const attempts = 5
	for attempt := range attempts {
		// A pod that needs no patch is read too, as nothing else would show the cache to be out of date.
		if attempt > 0 || isMarked(r.current) {
			if r.current, err = r.check.Pod(r.pod); err != nil || isMarked(r.current) {
				return err
			}
		}
		err = r.write(ctx, r.confirm, func(ctx context.Context) error {
			release.expect()
			patched, err := r.patchPod(ctx, failedPatch(r.current, r.verdict, r.now()), "status")
			if err == nil {
				r.current = patched
			}
			return err
		})
		if apicall.Gone(err) {
			return plan.ErrStale
		}
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}

func (r *removal) delete(ctx context.Context) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(r.pod.UID))}
	return r.write(ctx, r.confirm, func(ctx context.Context) error {
		err := r.Plan.Live.Client.CoreV1().Pods(r.pod.Namespace).Delete(ctx, r.pod.Name, options)
		// A conflict means that another pod has the name, so this one is gone.
		if apicall.Gone(err) || apierrors.IsConflict(err) && !apicall.Refused(err) {
			return nil
		}
		return err
	})
}

// removeFinalizers takes off the finalizers that the policy names.
func (r *removal) removeFinalizers(ctx context.Context) error {
	removable, _ := r.profile.Rules.Finalizers(r.current)
	if len(removable) == 0 {
		return nil
	}
	return r.write(ctx, r.confirm, func(ctx context.Context) error {
		if _, err := r.patchPod(ctx, finalizerPatch(r.current, removable)); !apicall.Gone(err) {
			return err
		}
		return nil
	})
}

func (w *worker) reportRemoval(v verdict.Verdict) {
	if w.emit(forceRemoved(w.node, w.pod, v)) {
		countRemoval(w.profile, w.now().Sub(v.At))
	}
}
