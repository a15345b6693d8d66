// Package nodehealth tells which nodes are alive, and since when the others have not been.
//
// A Monitor watches the nodes' Leases, which is all that the scheduler goes by. The descheduler's
// Watcher also keeps a connection to each machine, and so knows at all times which of them answer.
// What it has seen of a node is Evidence. The rules that make a node silent by that evidence, count
// the brake for it, and carry its timers over a short return, are pure functions.
package nodehealth

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// MinUnansweredAfter is as soon as the probe can tell a machine that has stopped from a lost packet.
const MinUnansweredAfter = 3 * time.Second

// Settings are the arguments of a profile that this package's rules go by, beside those in verdict.Rules.
type Settings struct {
	// UnansweredAfter is zero if only silentAfter makes a node silent.
	UnansweredAfter time.Duration
	ResetAfter      time.Duration
	// TaintKey is empty for the default.
	TaintKey string
}

// NewSettings takes the arguments as a policy gives them. Each may be absent.
func NewSettings(unansweredAfter, resetAfter *metav1.Duration, taintKey string) Settings {
	var off metav1.Duration
	return Settings{UnansweredAfter: ptr.Deref(unansweredAfter, off).Duration, ResetAfter: ptr.Deref(resetAfter, off).Duration, TaintKey: taintKey}
}
