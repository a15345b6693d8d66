package hooks

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"lifeboat.dev/lifeboat/internal/quota"
)

// maxImmediateCycles is how often in a row a pod skips the back-off. While the watch
// of pods lags, every cycle can end in the same withdrawal.
const maxImmediateCycles = 3

// requeueWithdrawnBindingsQuietly gives another cycle to the pods whose binding failed its
// last check. The scheduler would mark each Unschedulable, which makes autoscalers add
// nodes and takes a request from the bindings that are still queued.
func requeueWithdrawnBindingsQuietly(s *scheduler.Scheduler) {
	report := s.FailureHandler
	s.FailureHandler = func(ctx context.Context, profile framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		if !errors.Is(status.AsError(), quota.ErrBindingWithdrawn) {
			report(ctx, profile, queued, status, nomination, start)
			return
		}
		logger := klog.FromContext(ctx)
		logger.V(2).Info("Withdrew a binding", "pod", klog.KObj(queued.Pod), "reason", status.Message())
		pod, err := profile.SharedInformerFactory().Core().V1().Pods().Lister().Pods(queued.Pod.Namespace).Get(queued.Pod.Name)
		failures := queued.ConsecutiveErrorsCount // The queue owns this once it has the pod again.
		switch {
		case err != nil || pod.UID != queued.Pod.UID || pod.Spec.NodeName != "":
			s.SchedulingQueue.Done(queued.Pod.UID) // There is nothing left to schedule.
			return
		case pod.Status.NominatedNodeName != "": // Only a write ends the nomination.
			report(ctx, profile, queued, fwk.AsStatus(status.AsError()), nomination, start)
		default:
			requeue(logger, s, queued, pod, framework.Diagnosis{})
		}
		// The pod's room is kept for it, and would go unused during a back-off.
		if failures < maxImmediateCycles {
			s.SchedulingQueue.Activate(logger, map[string]*corev1.Pod{pod.Name: pod})
		}
	}
}

// checkExtendersBindings has the plugin check the bindings that extenders make.
func checkExtendersBindings(s *scheduler.Scheduler) {
	for _, profile := range s.Profiles {
		if plugin := findQuotaPlugin(profile); plugin != nil {
			for i, extender := range s.Extenders {
				s.Extenders[i] = checkedExtender{Extender: extender, plugin: plugin}
			}
			return // All profiles share one plugin.
		}
	}
}

type checkedExtender struct {
	fwk.Extender
	plugin quotaPlugin
}

func (e checkedExtender) Bind(binding *corev1.Binding) error {
	return e.plugin.BindWith(binding, e.Extender.Bind)
}
