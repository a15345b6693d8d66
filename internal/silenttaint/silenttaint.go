// Package silenttaint says which taints mark a silent node. The scheduler and kubectl
// lifeboat must know one without reading the descheduler's policy.
package silenttaint

import (
	corev1 "k8s.io/api/core/v1"
)

const (
	// DefaultKey is the key unless a profile has silentTaintKey.
	DefaultKey = "lifeboat.dev/silent"
	// AutoscalerKey is the chart's. cluster-autoscaler keeps a taint with this prefix out of its node templates.
	AutoscalerKey = "status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent"

	// value marks a taint that has any other key.
	value = "lifeboat-silent"
)

// Is reports whether a taint marks a silent node.
func Is(taint corev1.Taint) bool {
	return taint.Key == DefaultKey || taint.Key == AutoscalerKey || taint.Value == value
}

// WithKey returns a silent taint under another key.
func WithKey(taint corev1.Taint, key string) corev1.Taint {
	taint.Key = key
	if !Is(taint) {
		taint.Value = value
	}
	return taint
}
