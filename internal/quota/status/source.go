// Package status reports what the scheduler has counted: in each quota's status, in
// each waiting pod's condition, and as metrics.
package status

import (
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/waiting"
)

// Source is the scheduler's ledger and waiting pods. It must be safe for concurrent use.
type Source interface {
	// Namespaces returns the namespaces that have a quota.
	Namespaces() []string
	// Counts returns the counts of a namespace's quotas.
	Counts(namespace string) []Counts
	// CountSilent returns how many nodes are silent and not yet down.
	CountSilent() int
	// Waiting returns a namespace's pods that are waiting or blocked elsewhere.
	Waiting(namespace string) []waiting.Pod
	// StateOf returns one pod's state.
	StateOf(*corev1.Pod) waiting.State
	// ConditionCleared is called once a pod that is blocked elsewhere no longer says that it waits for quota.
	ConditionCleared(*corev1.Pod)
}

// Counts are one quota's sums, and the number of pods that it keeps waiting.
type Counts struct {
	ledger.Totals
	Waiting int32
}
