// Package times compares times, for the rules and for the caches that apply them.
package times

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Min returns the earlier of two times.
func Min(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Max returns the later of two times.
func Max(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// MinNonZero returns the earlier of two deadlines, where zero means never.
func MinNonZero(a, b time.Time) time.Time {
	if a.IsZero() || b.IsZero() {
		return Max(a, b)
	}
	return Min(a, b)
}

// MinAfter is like MinNonZero(next, deadline), but ignores a deadline that is not after now.
func MinAfter(now, next, deadline time.Time) time.Time {
	if !deadline.After(now) {
		return next
	}
	return MinNonZero(next, deadline)
}

// DeletedAt returns when a pod began to terminate, or zero. Its deletionTimestamp is the deadline.
func DeletedAt(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}
