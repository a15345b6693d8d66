package kubectl

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

type quotas struct {
	Time   time.Time     `json:"time"`
	Quotas []quotaStatus `json:"quotas"`
	// NoHeadroom are the native quotas that refuse replacements before any scheduler sees them.
	NoHeadroom []nativeQuota `json:"nativeQuotasWithoutHeadroom"`
	completeness
}

type quotaStatus struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Discount  v1alpha1.Discount `json:"discount"`
	// Observed is whether a scheduler has taken up this version of the quota.
	Observed       bool                     `json:"observed"`
	Limit          corev1.ResourceList      `json:"limit"`
	Used           corev1.ResourceList      `json:"used"`
	Discounted     corev1.ResourceList      `json:"discounted"`
	DiscountedPods []v1alpha1.DiscountedPod `json:"discountedPods"`
	// Reserved is kept for the controllers in Reservations, which have lost pods with a node.
	Reserved     corev1.ResourceList    `json:"reserved,omitempty"`
	Reservations []v1alpha1.Reservation `json:"reservations,omitempty"`
	// NotEnforced is set if the scheduler has reported that pods can pass the limit, and says why.
	NotEnforced string `json:"notEnforced,omitempty"`
	// WaitingPodCount is known even where the pods cannot be listed.
	WaitingPodCount int          `json:"waitingPodCount"`
	WaitingPods     []waitingPod `json:"waitingPods"`

	totals quota.Totals
}

type waitingPod struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Message string    `json:"message"`
}

type nativeQuota struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Reasons   []string `json:"reasons"`
}

func (a *app) quotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "quota",
		Short:   "Show each SchedulingQuota's sums, reservations, discounted and waiting pods, and native quotas without headroom",
		Example: "  kubectl lifeboat quota -n flink",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.quotas(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(result)
		},
	}
	a.addOutputFlag(cmd)
	a.addAllNamespacesFlag(cmd)
	return cmd
}

func (a *app) quotas(ctx context.Context) (*quotas, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	namespace := a.namespace(c)
	list, err := c.listQuotas(ctx, namespace)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		c.warn("%v", quotaclient.Explain(err))
		list = &v1alpha1.SchedulingQuotaList{}
	case err != nil:
		return nil, quotaclient.Explain(err)
	}

	result := &quotas{Time: a.clock.Now().UTC().Truncate(time.Second), Quotas: []quotaStatus{}}
	byNamespace := map[string][]*v1alpha1.SchedulingQuota{}
	for i := range list.Items {
		byNamespace[list.Items[i].Namespace] = append(byNamespace[list.Items[i].Namespace], &list.Items[i])
	}
	nodes := map[string]nodeReading{}
	for _, name := range slices.Sorted(maps.Keys(byNamespace)) {
		result.Quotas = append(result.Quotas, recount(ctx, c, byNamespace[name], nodes, result.Time)...)
	}
	result.NoHeadroom = withoutHeadroom(c.nativeQuotas(ctx, namespace), result.Quotas)
	result.completeness = c.completeness()
	return result, nil
}

func withoutHeadroom(resourceQuotas []corev1.ResourceQuota, quotas []quotaStatus) []nativeQuota {
	tight := []nativeQuota{}
	for i := range resourceQuotas {
		native := &resourceQuotas[i]
		var reasons []string
		for _, q := range quotas {
			if q.Namespace == native.Namespace {
				reasons = append(reasons, q.totals.NoHeadroom(native)...)
			}
		}
		if len(reasons) == 0 {
			reasons = quota.Totals{}.NoHeadroom(native)
		}
		if slices.Sort(reasons); len(reasons) > 0 {
			tight = append(tight, nativeQuota{Namespace: native.Namespace, Name: native.Name, Reasons: slices.Compact(reasons)})
		}
	}
	return tight
}
