package times

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// LeaseDuration returns how long a node's Lease lasts. The lease may be nil, for a kubelet's default.
func LeaseDuration(lease *coordinationv1.Lease) time.Duration {
	if lease == nil || lease.Spec.LeaseDurationSeconds == nil {
		return 40 * time.Second
	}
	return time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
}

// RenewalPeriod returns how often a kubelet renews that Lease: four times in its duration.
func RenewalPeriod(lease *coordinationv1.Lease) time.Duration { return LeaseDuration(lease) / 4 }

// RenewalDue returns by when a Lease that was renewed at that time should be renewed again. A kubelet adds up to 4% of jitter.
func RenewalDue(lease *coordinationv1.Lease, renewed time.Time) time.Time {
	period := RenewalPeriod(lease)
	return renewed.Add(period + period/20)
}
