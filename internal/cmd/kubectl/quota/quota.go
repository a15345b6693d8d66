package quota

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

type quotas struct {
	Time   time.Time     `json:"time"`
	Quotas []quotaStatus `json:"quotas"`
	// NoHeadroom are the ResourceQuotas that refuse replacements before any scheduler sees them.
	NoHeadroom []resourceQuota `json:"nativeQuotasWithoutHeadroom"`
	connection.Completeness
}

type quotaStatus struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Discount  v1alpha1.Discount `json:"discount"`
	// Observed is whether a scheduler has observed this generation of the quota.
	Observed       bool                     `json:"observed"`
	Limit          corev1.ResourceList      `json:"limit"`
	Used           corev1.ResourceList      `json:"used"`
	Discounted     corev1.ResourceList      `json:"discounted"`
	DiscountedPods []v1alpha1.DiscountedPod `json:"discountedPods"`
	// Reserved is kept for the controllers in Reservations, which have lost pods with a node.
	Reserved     corev1.ResourceList    `json:"reserved,omitempty"`
	Reservations []v1alpha1.Reservation `json:"reservations,omitempty"`
	// MoreReservations counts the controllers that the quota's status has no room to name.
	MoreReservations int `json:"moreReservations,omitempty"`
	// NotEnforced is set if the scheduler has reported that pods can exceed the limit, and says why.
	NotEnforced string `json:"notEnforced,omitempty"`
	// WaitingPodCount is known even where the pods cannot be listed.
	WaitingPodCount int          `json:"waitingPodCount"`
	WaitingPods     []waitingPod `json:"waitingPods"`

	totals ledger.Totals
}

type waitingPod struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Message string    `json:"message"`
}

type resourceQuota struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Reasons   []string `json:"reasons"`
}

func withoutHeadroom(resourceQuotas []corev1.ResourceQuota, quotas []quotaStatus) []resourceQuota {
	noHeadroom := []resourceQuota{}
	for i := range resourceQuotas {
		rq := &resourceQuotas[i]
		var reasons []string
		for _, q := range quotas {
			if q.Namespace == rq.Namespace {
				reasons = append(reasons, q.totals.NoHeadroom(rq)...)
			}
		}
		if len(reasons) == 0 {
			reasons = ledger.Totals{}.NoHeadroom(rq)
		}
		slices.Sort(reasons)
		if len(reasons) > 0 {
			noHeadroom = append(noHeadroom, resourceQuota{Namespace: rq.Namespace, Name: rq.Name, Reasons: slices.Compact(reasons)})
		}
	}
	return noHeadroom
}
