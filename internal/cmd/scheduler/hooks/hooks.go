// Package hooks is what lifeboat-scheduler changes in kube-scheduler that no plugin can.
package hooks

import "k8s.io/kubernetes/pkg/scheduler"

// Install changes a scheduler that is not running yet.
func Install(s *scheduler.Scheduler) {
	endHopelessNominations(s)
	requeueWaitingPodsQuietly(s)
	requeueWithdrawnBindingsQuietly(s)
	checkExtendersBindings(s)
}
