package status

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/waiting"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

const maxEventMessage = 1024

// write sets a waiting pod's condition. A pod that has just begun to wait also gets an Event.
func (w *ConditionWriter) write(ctx context.Context, u update) error {
	if !w.source.StateOf(u.pod).IsWaiting() {
		return nil
	}
	message, now, old := ledger.Message(u.refusals), metav1.NewTime(w.clock.Now()), scheduledCondition(u.pod)
	if old.Reason == v1alpha1.PodReasonWaitingForQuota && old.Message == message {
		u.sent.refusals = u.refusals
		return nil
	}
	if old.Reason != v1alpha1.PodReasonWaitingForQuota && !u.sent.hasEvent {
		u.sent.hasEvent = true
		w.createEvent(ctx, u.pod, message, now)
	}
	patch, err := waitingPatch(u.pod, message, now)
	if err != nil {
		return err
	}
	switch err := w.patchStatus(ctx, u.pod, patch); {
	case err == nil:
		u.sent.refusals = u.refusals
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		return err
	}
	u.sent.patched = u.pod.ResourceVersion
	return nil
}

// clearBlockedElsewhere takes the condition off the pods that no longer wait for quota, where nobody else will.
func (w *ConditionWriter) clearBlockedElsewhere(ctx context.Context, namespace string, pods []waiting.Pod) error {
	cleared := 0
	for _, p := range pods {
		if p.State != waiting.BlockedElsewhere {
			continue
		}
		if w.clock.Since(p.StateSince) < clearDelay || cleared == conditionsPerTurn {
			w.queue.AddAfter(namespace, time.Second)
			continue
		}
		pod, err := w.lister.Pods(namespace).Get(p.Pod.Name)
		if err == nil && pod.UID == p.Pod.UID && scheduledCondition(pod).Reason == v1alpha1.PodReasonWaitingForQuota {
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":[{"type":%q,"$patch":"delete"}]}}`, pod.ResourceVersion, corev1.PodScheduled)
			err = w.patchStatus(ctx, pod, patch)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		w.source.ConditionCleared(p.Pod)
		cleared++
	}
	return nil
}

func (w *ConditionWriter) patchStatus(ctx context.Context, pod *corev1.Pod, patch []byte) error {
	return apicall.Caller{}.Write(ctx, func(ctx context.Context) error {
		_, err := w.pods.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

// waitingPatch applies only to this version of the pod, so it cannot undo what a
// binding or a scheduling cycle has written since. It also ends the pod's nomination.
func waitingPatch(pod *corev1.Pod, message string, now metav1.Time) ([]byte, error) {
	if old := scheduledCondition(pod); old.Status == corev1.ConditionFalse {
		now = old.LastTransitionTime
	}
	condition := corev1apply.PodCondition().WithType(corev1.PodScheduled).WithStatus(corev1.ConditionFalse).WithLastTransitionTime(now).
		WithReason(v1alpha1.PodReasonWaitingForQuota).WithMessage(message).WithObservedGeneration(pod.Generation)
	status := corev1apply.PodStatus().WithConditions(condition)
	if pod.Status.NominatedNodeName != "" {
		status.WithNominatedNodeName("")
	}
	return json.Marshal(corev1apply.Pod(pod.Name, pod.Namespace).WithResourceVersion(pod.ResourceVersion).WithStatus(status))
}

// createEvent makes one attempt, for the sake of kubectl describe, which does not show a condition's message.
func (w *ConditionWriter) createEvent(ctx context.Context, pod *corev1.Pod, message string, now metav1.Time) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := w.events.Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("%s.%x", pod.UID, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedScheduling", Message: text.Shorten(message, maxEventMessage),
		Source:         corev1.EventSource{Component: pod.Spec.SchedulerName},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		klog.FromContext(ctx).V(2).Info("Could not create a waiting pod's Event", "pod", klog.KObj(pod), "err", text.Clean(err.Error()))
	}
}
