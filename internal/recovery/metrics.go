package recovery

import (
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// The labels of lifeboat_actions_total. The other actions are kinds of judge.Change.
const (
	actionEvict  = "evict"
	actionRemove = "remove"

	resultDone    = "done"
	resultBlocked = "blocked"
	resultFailed  = "failed"
)

var (
	downNodes         = gauge("lifeboat_down_nodes", "Selected nodes whose Ready condition is not True.")
	silentNodes       = gauge("lifeboat_descheduler_silent_nodes", "Selected nodes that are Ready and silent.")
	strandedPods      = gauge("lifeboat_stranded_pods", "Pods in scope on down or silent nodes, by the reason of their verdict.", "reason")
	brakeEngagedGauge = gauge("lifeboat_brake_engaged", "1 while too many nodes are down for unfenced ones to be touched.")
	lastPass          = gauge("lifeboat_last_pass_timestamp_seconds", "When a pass last finished without a failure.")

	actions = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "lifeboat_actions_total",
		Help: "Evictions, removals and changes to taints, by result.",
	}, []string{"profile", "action", "result"})
	removalDelay = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:    "lifeboat_removal_delay_seconds",
		Help:    "Time from when a pod's removal fell due until it was removed.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30, 60, 120, 300, 900},
	}, []string{"profile"})
	failureToRemoval = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:    "lifeboat_failure_to_removal_seconds",
		Help:    "Time from when a pod's node was last known to work until the pod was removed.",
		Buckets: []float64{15, 20, 30, 45, 60, 90, 120, 240, 360, 480, 900, 3600},
	}, []string{"profile"})
	podsNeedingFence = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "lifeboat_pods_needing_fence",
		Help: "Pods on a down node that will not be removed until the node is fenced, whether or not they have been evicted yet.",
	}, []string{"node", "namespace"})

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(downNodes, silentNodes, strandedPods, brakeEngagedGauge, lastPass, actions, removalDelay, failureToRemoval, podsNeedingFence)
	})
)

func gauge(name, help string, labels ...string) *metrics.GaugeVec {
	return metrics.NewGaugeVec(&metrics.GaugeOpts{Name: name, Help: help}, append([]string{"profile"}, labels...))
}

// strandedCounts are the values of lifeboat_stranded_pods.
type strandedCounts map[strandedSeries]int

type strandedSeries struct {
	profile string
	reason  verdict.Reason
}

// add counts a node's pods under each profile that covers them. A reason in
// blocked takes the place of a verdict to act.
func (c strandedCounts) add(node *judge.Node, blocked map[types.UID]verdict.Reason) {
	for i := range node.Pods {
		for j := range node.Pods[i].Judgements {
			reason, isBlocked := blocked[j.Pod.UID]
			if !isBlocked || j.Verdict.Action == verdict.Leave {
				reason = j.Verdict.Reason
			}
			if !errors.Is(j.Err, cluster.ErrPending) {
				c[strandedSeries{j.Profile.Name, reason}]++
			}
		}
	}
}

func (c strandedCounts) has(reason verdict.Reason) bool {
	for series := range c {
		if series.reason == reason {
			return true
		}
	}
	return false
}

// fenceCounts are one node's values of lifeboat_pods_needing_fence, by namespace.
type fenceCounts map[string]int

func countNeedingFence(node *judge.Node, needsFence func(*judge.Pod) bool) fenceCounts {
	counts := fenceCounts{}
	for i := range node.Pods {
		if needsFence(&node.Pods[i]) {
			counts[node.Pods[i].Pod.Namespace]++
		}
	}
	return counts
}

// replace sets a node's series, and drops those that the node had before and no longer has.
func (c fenceCounts) replace(node string, before fenceCounts) {
	for namespace, pods := range c {
		podsNeedingFence.WithLabelValues(node, namespace).Set(float64(pods))
	}
	for namespace := range before {
		if c[namespace] == 0 {
			podsNeedingFence.DeleteLabelValues(node, namespace)
		}
	}
}

// nodeGauge is what one node adds to a profile's gauges, beyond its pods.
type nodeGauge struct {
	silent int
	// braked is set if the brake is engaged for a down or silent node. That may be so for this node alone.
	braked bool
}

type nodeGauges map[*judge.Profile]nodeGauge

func gaugesOf(node *judge.Node) nodeGauges {
	gauges := nodeGauges{}
	for i := range node.Views {
		view := &node.Views[i]
		g := nodeGauge{braked: view.Brake.Unheard > 0 && view.Brake.Engaged() && (node.Silent || view.State.Down())}
		if node.Silent {
			g.silent = 1
		}
		gauges[view.Profile] = g
	}
	return gauges
}

func (g nodeGauges) add(others nodeGauges) {
	for profile, other := range others {
		g[profile] = nodeGauge{silent: g[profile].silent + other.silent, braked: g[profile].braked || other.braked}
	}
}

// published has the series of lifeboat_stranded_pods that have been set, so that each returns to zero.
var published = struct {
	sync.Mutex
	reasons map[string][]verdict.Reason
}{reasons: map[string][]verdict.Reason{}}

// ObserveForecast sets the gauges from a dry run.
func ObserveForecast(f *forecast.Forecast, now time.Time) {
	registerMetrics()
	stranded, nodes := strandedCounts{}, nodeGauges{}
	podsNeedingFence.Reset()
	for _, node := range f.Nodes {
		countNeedingFence(node, func(pod *judge.Pod) bool { return f.NeedFence[pod.Pod] }).replace(node.Object.Name, nil)
		stranded.add(node, nil)
		nodes.add(gaugesOf(node))
	}
	setGauges(f.Profiles, stranded, nodes)
	if len(f.Errors()) == 0 {
		for _, status := range f.Profiles {
			setLastPass(status.Profile, now)
		}
	}
}

func setGauges(profiles []judge.ProfileStatus, stranded strandedCounts, nodes nodeGauges) {
	published.Lock()
	defer published.Unlock()
	for series := range stranded {
		if reasons := published.reasons[series.profile]; !slices.Contains(reasons, series.reason) {
			published.reasons[series.profile] = append(reasons, series.reason)
		}
	}
	for _, status := range profiles {
		name, engaged := status.Profile.Name, 0.0
		if status.Brake.Engaged() || nodes[status.Profile].braked {
			engaged = 1
		}
		brakeEngagedGauge.WithLabelValues(name).Set(engaged)
		downNodes.WithLabelValues(name).Set(float64(status.DownNodes))
		silentNodes.WithLabelValues(name).Set(float64(nodes[status.Profile].silent))
		for _, reason := range published.reasons[name] {
			strandedPods.WithLabelValues(name, string(reason)).Set(float64(stranded[strandedSeries{name, reason}]))
		}
		startCounters(name)
	}
}

// startCounters shows each counter at zero, without which its first increase could not be seen.
func startCounters(profile string) {
	for _, action := range []string{actionEvict, actionRemove, string(judge.AddOutOfService), string(judge.RemoveFence), string(judge.AddSilent), string(judge.RemoveSilent)} {
		for _, result := range []string{resultDone, resultBlocked, resultFailed} {
			actions.WithLabelValues(profile, action, result)
		}
	}
	removalDelay.WithLabelValues(profile)
	failureToRemoval.WithLabelValues(profile)
}

func countAction(profile *judge.Profile, action, result string) {
	actions.WithLabelValues(profile.Name, action, result).Inc()
}

func countChanges(patch judge.Patch, result string) {
	for _, change := range patch.Changes {
		if change.Kind != judge.UpdateRecord {
			countAction(change.Profile, string(change.Kind), result)
		}
	}
}

func countRemoval(profile *judge.Profile, delay, sinceFailure time.Duration) {
	countAction(profile, actionRemove, resultDone)
	failureToRemoval.WithLabelValues(profile.Name).Observe(max(0, sinceFailure).Seconds())
	removalDelay.WithLabelValues(profile.Name).Observe(max(0, delay).Seconds())
}

func setLastPass(profile *judge.Profile, now time.Time) {
	lastPass.WithLabelValues(profile.Name).Set(float64(now.Unix()))
}
