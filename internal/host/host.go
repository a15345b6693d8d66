// Package host carries what Lifeboat's own programs offer the descheduler plugin
// beyond upstream's Handle. In another project's descheduler it does without.
package host

import (
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/clock"
	frameworktypes "sigs.k8s.io/descheduler/pkg/framework/types"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
)

// Handle is upstream's Handle and more.
type Handle struct {
	frameworktypes.Handle

	// Profile names the policy's profile in logs and metrics.
	Profile string
	Clock   clock.PassiveClock
	Caller  apicall.Caller
	Source  plan.Source
	Events  *events.Writer
	// Scope holds the selectors from the rest of the policy, which Handle does not show.
	Scope plan.Scope
	// PodEvictor takes the place of the Handle's Evictor.
	PodEvictor frameworktypes.Evictor
	// EvictionSlots admits as many evictions as PodEvictor can make at once.
	EvictionSlots *semaphore.Weighted

	// Preview, if set, makes a pass a dry run and receives its report.
	Preview func(*plan.Report)
	// Loop, if set, makes a pass return as soon as its work has been started.
	Loop Loop
	// AfterOutage says that the loop starts just after the API server was away.
	AfterOutage bool
}

// Loop is a long-running caller of the plugin.
type Loop interface {
	// Go runs work that the loop must wait for before it ends.
	Go(work func())
	// WakeAt asks for a pass at that time or sooner.
	WakeAt(time.Time)
	// NextReset is when the eviction limits are next reset.
	NextReset() time.Time
}
