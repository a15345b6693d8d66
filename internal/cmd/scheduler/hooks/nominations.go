package hooks

import (
	"context"
	"errors"
	"time"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// endHopelessNominations takes the nomination, and with it the quota's charge, from a pod
// that a PreFilter has refused for all nodes, such as one whose claim has been deleted.
// Preemption is meant to do that, but fails on the state that later PreFilters have not written.
func endHopelessNominations(s *scheduler.Scheduler) {
	report := s.FailureHandler
	s.FailureHandler = func(ctx context.Context, profile framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		fit, refused := errors.AsType[*framework.FitError](status.AsError())
		if refused && fit.Diagnosis.PreFilterMsg != "" && nomination.Mode() == fwk.ModeNoop &&
			fit.Diagnosis.NodeToStatus.AbsentNodesStatus().Code() == fwk.UnschedulableAndUnresolvable {
			nomination = &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride}
		}
		report(ctx, profile, queued, status, nomination, start)
	}
}
