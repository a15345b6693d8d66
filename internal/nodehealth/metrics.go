package nodehealth

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	outageLength = metrics.NewHistogram(&metrics.HistogramOpts{
		Name:    "lifeboat_machine_outage_seconds",
		Help:    "Length of each outage after which a node's machine answered this replica's probe again.",
		Buckets: []float64{3, 5, 8, 10, 13, 18, 28, 43, 60, 120, 300},
	})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(outageLength) })
)
