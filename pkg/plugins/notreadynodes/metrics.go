package notreadynodes

import (
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// The labels of lifeboat_actions_total.
const (
	actionEvict   = "evict"
	actionRemove  = "remove"
	actionTaint   = "taint"
	actionUntaint = "untaint"

	resultDone    = "done"
	resultBlocked = "blocked"
	resultFailed  = "failed"
)

var (
	downNodes    = gauge("lifeboat_down_nodes", "Selected nodes whose Ready condition is not True.")
	strandedPods = gauge("lifeboat_stranded_pods", "Pods in scope on down nodes, by the reason of their verdict.", "reason")
	brakeHolds   = gauge("lifeboat_brake_engaged", "1 while too many nodes are down for unfenced ones to be touched.")
	lastPass     = gauge("lifeboat_last_pass_timestamp_seconds", "When a pass last finished without a failure.")

	actions = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "lifeboat_actions_total",
		Help: "Evictions, removals and changes to taints, by result.",
	}, []string{"profile", "action", "result"})
	removalDelay = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:    "lifeboat_removal_delay_seconds",
		Help:    "Time from when a pod's removal fell due until it was removed.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30, 60, 120, 300, 900},
	}, []string{"profile"})

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(downNodes, strandedPods, brakeHolds, lastPass, actions, removalDelay)
	})
)

func gauge(name, help string, labels ...string) *metrics.GaugeVec {
	return metrics.NewGaugeVec(&metrics.GaugeOpts{Name: name, Help: help}, append([]string{"profile"}, labels...))
}

// profileMetrics are the series of one profile.
type profileMetrics struct {
	profile string
	// stranded keeps every reason seen so far, so that its series returns to zero.
	stranded map[verdict.Reason]int
}

func (m *profileMetrics) observe(report *plan.Report) {
	if m.stranded == nil {
		m.stranded = map[verdict.Reason]int{}
		m.startCounters()
	}
	for reason := range m.stranded {
		m.stranded[reason] = 0
	}
	var down, engaged float64
	for _, node := range report.Nodes {
		if node.State.Down() {
			down++
		}
		for _, pod := range node.Pods {
			m.stranded[pod.Verdict.Reason]++
		}
	}
	if report.Brake.Holds() {
		engaged = 1
	}
	downNodes.WithLabelValues(m.profile).Set(down)
	brakeHolds.WithLabelValues(m.profile).Set(engaged)
	for reason, pods := range m.stranded {
		strandedPods.WithLabelValues(m.profile, string(reason)).Set(float64(pods))
	}
}

// startCounters shows each counter at zero, without which its first increase could not be seen.
func (m *profileMetrics) startCounters() {
	for _, action := range []string{actionEvict, actionRemove, actionTaint, actionUntaint} {
		for _, result := range []string{resultDone, resultBlocked, resultFailed} {
			actions.WithLabelValues(m.profile, action, result)
		}
	}
	removalDelay.WithLabelValues(m.profile)
}

func (m *profileMetrics) count(action, result string) {
	actions.WithLabelValues(m.profile, action, result).Inc()
}

func (m *profileMetrics) removed(delay time.Duration) {
	m.count(actionRemove, resultDone)
	removalDelay.WithLabelValues(m.profile).Observe(max(0, delay).Seconds())
}

func (m *profileMetrics) finished(now time.Time) {
	lastPass.WithLabelValues(m.profile).Set(float64(now.Unix()))
}
