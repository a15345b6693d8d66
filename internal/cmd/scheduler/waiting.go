package scheduler

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
)

// requeueWaitingPodsQuietly spares the pods whose quota fills up while they are in
// the scheduling queue, as most of a burst's do. The scheduler would mark each of
// them Unschedulable, and schedule nothing else while it waits for that write.
func requeueWaitingPodsQuietly(s *scheduler.Scheduler) {
	report := s.FailureHandler
	s.FailureHandler = func(ctx context.Context, profile framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		pod, err := profile.SharedInformerFactory().Core().V1().Pods().Lister().Pods(queued.Pod.Namespace).Get(queued.Pod.Name)
		if err != nil || pod.UID != queued.Pod.UID || pod.Spec.NodeName != "" || !status.IsRejected() || !waitsForQuota(ctx, profile, pod) {
			report(ctx, profile, queued, status, nomination, start)
			return
		}
		logger, queue := klog.FromContext(ctx), s.SchedulingQueue
		queued.PodInfo, _ = framework.NewPodInfo(pod.DeepCopy()) // An affinity term that cannot be parsed is left out.
		queued.ClearRejectorPlugins()
		queued.UnschedulablePlugins = sets.New(terminatingquota.Name)
		queue.DeleteNominatedPodIfExists(pod)
		if err := queue.AddUnschedulableIfNotPresent(logger, queued, queue.SchedulingCycle()); err != nil {
			logger.Error(err, "Could not requeue a pod that waits for quota", "pod", klog.KObj(pod))
		}
		// This runs PreEnqueue, after whose refusal the queue skips the pod for most events.
		queue.Activate(logger, map[string]*corev1.Pod{pod.Name: pod})
	}
}

func waitsForQuota(ctx context.Context, profile framework.Framework, pod *corev1.Pod) bool {
	return slices.ContainsFunc(profile.PreEnqueuePlugins(), func(plugin fwk.PreEnqueuePlugin) bool {
		return plugin.Name() == terminatingquota.Name && plugin.PreEnqueue(ctx, pod).IsRejected()
	})
}
