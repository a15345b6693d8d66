package nodehealth

import (
	"iter"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Reported takes the place of a Watcher for someone who does not probe, and wants to
// show what a running descheduler does. A node is silent if the descheduler has said so.
type Reported struct {
	leases map[string]*coordinationv1.Lease
	now    time.Time
	// failedToTaint returns when the descheduler last could not taint a node as silent, or zero.
	failedToTaint func(*corev1.Node) time.Time
}

// NewReported goes by the Leases as they are now. failedToTaint may be nil, and is asked only about nodes whose Lease is late.
func NewReported(leases []*coordinationv1.Lease, failedToTaint func(*corev1.Node) time.Time, now time.Time) *Reported {
	r := &Reported{leases: make(map[string]*coordinationv1.Lease, len(leases)), now: now, failedToTaint: failedToTaint}
	for _, lease := range leases {
		r.leases[lease.Name] = lease
	}
	return r
}

// MayBeSilent reports whether the descheduler has found a node silent.
func (r *Reported) MayBeSilent(node *corev1.Node, now time.Time) bool {
	return r.Silence(node, r.leases[node.Name], now) != nil
}

// Silence returns nil unless a node has the silent taint or should have got it, and has not renewed its Lease since.
func (r *Reported) Silence(node *corev1.Node, lease *coordinationv1.Lease, now time.Time) *verdict.Silence {
	if verdict.HasSilentTaint(node) || r.failedToTaint == nil {
		return verdict.ShownSilence(node, lease, now)
	}
	tainted := *node
	tainted.Spec.Taints, tainted.ManagedFields = []corev1.Taint{{Key: verdict.SilentTaint}}, nil
	if verdict.ShownSilence(&tainted, lease, now) == nil {
		return nil
	}
	// A time that is zero is before every renewal.
	tainted.Spec.Taints[0].TimeAdded = &metav1.Time{Time: r.failedToTaint(node)}
	return verdict.ShownSilence(&tainted, lease, now)
}

// Renewals yields the last renewal of each of those nodes that has a Lease.
func (r *Reported) Renewals(nodes []string) iter.Seq[verdict.Renewal] {
	return func(yield func(verdict.Renewal) bool) {
		for _, node := range nodes {
			if lease := r.leases[node]; lease != nil && !yield(verdict.Renewal{}.Renewed(lease, r.now)) {
				return
			}
		}
	}
}
