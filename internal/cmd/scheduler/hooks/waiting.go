package hooks

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
)

// quotaPlugin is what the command needs of TerminatingAwareQuota.
type quotaPlugin interface {
	fwk.PreEnqueuePlugin
	IsWaiting(*corev1.Pod) bool
	MarkUnschedulable(*corev1.Pod) bool
	BindWith(binding *corev1.Binding, send func(*corev1.Binding) error) error
}

// requeueWaitingPodsQuietly spares the pods that wait for quota after a cycle: those whose
// quota filled up while they were in the queue, as most of a burst's do, and those that
// found no node and are more than their quota could admit. The scheduler would mark each
// of them Unschedulable, and schedule nothing else while it waits for that write.
func requeueWaitingPodsQuietly(s *scheduler.Scheduler) {
	report := s.FailureHandler
	s.FailureHandler = func(ctx context.Context, profile framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		logger, plugin := klog.FromContext(ctx), findQuotaPlugin(profile)
		fit, foundNoNode := errors.AsType[*framework.FitError](status.AsError())
		pod, err := profile.SharedInformerFactory().Core().V1().Pods().Lister().Pods(queued.Pod.Namespace).Get(queued.Pod.Name)
		pending := err == nil && pod.UID == queued.Pod.UID && pod.Spec.NodeName == "" && status.IsRejected() && plugin != nil
		// A gang's own pods may be what filled the quota during its cycle, so it is not tried again at once.
		alone := pending && foundNoNode && pod.Spec.SchedulingGroup == nil
		// Room may have appeared since, and then nothing else would send the pod back to the queue.
		refusedByQuota := alone && fit.Diagnosis.UnschedulablePlugins.Has(terminatingquota.Name) && plugin.IsWaiting(pod)
		switch {
		case refusedByQuota || pending && plugin.PreEnqueue(ctx, pod).IsRejected():
			requeue(logger, s, queued, pod, framework.Diagnosis{UnschedulablePlugins: sets.New(terminatingquota.Name)})
			// This runs PreEnqueue, after whose refusal the queue skips the pod for most events.
			s.SchedulingQueue.Activate(logger, map[string]*corev1.Pod{pod.Name: pod})
		case alone && !isNominated(pod, nomination) && !plugin.MarkUnschedulable(pod):
			requeue(logger, s, queued, pod, fit.Diagnosis)
		default:
			report(ctx, profile, queued, status, nomination, start)
		}
	}
}

func findQuotaPlugin(profile framework.Framework) quotaPlugin {
	for _, plugin := range profile.PreEnqueuePlugins() {
		if ours, ok := plugin.(quotaPlugin); ok {
			return ours
		}
	}
	return nil
}

func isNominated(pod *corev1.Pod, nomination *fwk.NominatingInfo) bool {
	if nomination.Mode() == fwk.ModeOverride {
		return nomination.NominatedNodeName != ""
	}
	return pod.Status.NominatedNodeName != ""
}

// requeue has a pod wait for an event that one of the plugins which refused it has asked for.
func requeue(logger klog.Logger, s *scheduler.Scheduler, queued *framework.QueuedPodInfo, pod *corev1.Pod, refused framework.Diagnosis) {
	queue := s.SchedulingQueue
	queued.PodInfo, _ = framework.NewPodInfo(pod.DeepCopy()) // An affinity term that cannot be parsed is left out.
	queued.ClearRejectorPlugins()
	// A clone is never nil, and the queue adds to the set when a PreEnqueue refuses the pod.
	queued.UnschedulablePlugins, queued.PendingPlugins = refused.UnschedulablePlugins.Clone(), refused.PendingPlugins
	queue.DeleteNominatedPodIfExists(pod)
	if err := queue.AddUnschedulableIfNotPresent(logger, queued, queue.SchedulingCycle()); err != nil {
		logger.Error(err, "Could not requeue a pod", "pod", klog.KObj(pod))
	}
}
