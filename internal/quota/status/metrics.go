package status

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
)

var (
	quotaLimit      = describe("lifeboat_quota_limit", "A SchedulingQuota's limit, in the resource's base unit.", "namespace", "quota", "resource")
	quotaUsed       = describe("lifeboat_quota_used", "What counts against a SchedulingQuota's limit.", "namespace", "quota", "resource")
	quotaDiscounted = describe("lifeboat_quota_discounted", "What the terminating pods use that a SchedulingQuota does not charge.", "namespace", "quota", "resource")
	quotaReserved   = describe("lifeboat_quota_reserved", "What a SchedulingQuota keeps for controllers that have lost pods with a node.", "namespace", "quota", "resource")
	quotaWaiting    = describe("lifeboat_quota_waiting_pods", "Pods that a SchedulingQuota keeps Pending.", "namespace", "quota")
	silentNodes     = describe("lifeboat_silent_nodes", "Nodes that are still Ready but have not renewed their Lease for silentAfter.")

	quotaWait = metrics.NewHistogram(&metrics.HistogramOpts{
		Name:    "lifeboat_quota_wait_seconds",
		Help:    "Time from a quota's first refusal of a pod until the pod fitted.",
		Buckets: []float64{0.1, 0.5, 1, 2.5, 5, 15, 30, 60, 300, 900, 3600},
	})
)

func describe(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc(name, help, labels, nil, metrics.ALPHA, "")
}

// ObserveWait records how long a pod has waited until it fitted.
func ObserveWait(waited time.Duration) { quotaWait.Observe(waited.Seconds()) }

// RegisterMetrics is called only on the leader, as a standby knows of no waiting pods.
func RegisterMetrics(ctx context.Context, source Source) {
	if err := errors.Join(legacyregistry.CustomRegister(&collector{source: source}), legacyregistry.Register(quotaWait)); err != nil {
		klog.FromContext(ctx).Error(err, "Could not register the quota's metrics")
	}
}

// collector reads the source when it is scraped, which costs scheduling nothing.
type collector struct {
	metrics.BaseStableCollector
	source Source
}

func (c *collector) DescribeWithStability(descriptions chan<- *metrics.Desc) {
	for _, description := range []*metrics.Desc{quotaLimit, quotaUsed, quotaDiscounted, quotaReserved, quotaWaiting, silentNodes} {
		descriptions <- description
	}
}

func (c *collector) CollectWithStability(samples chan<- metrics.Metric) {
	samples <- metrics.NewLazyConstMetric(silentNodes, metrics.GaugeValue, float64(c.source.CountSilent()))
	for _, namespace := range c.source.Namespaces() {
		for _, totals := range c.source.Counts(namespace) {
			samples <- metrics.NewLazyConstMetric(quotaWaiting, metrics.GaugeValue, float64(totals.Waiting), namespace, totals.Quota.Name)
			for description, amounts := range map[*metrics.Desc]corev1.ResourceList{
				quotaLimit: totals.Quota.Spec.Hard, quotaUsed: totals.Used, quotaDiscounted: totals.Discounted, quotaReserved: totals.Reserved,
			} {
				for name := range totals.Quota.Spec.Hard {
					amount := amounts[name]
					samples <- metrics.NewLazyConstMetric(description, metrics.GaugeValue, amount.AsApproximateFloat64(), namespace, totals.Quota.Name, string(name))
				}
			}
		}
	}
}
