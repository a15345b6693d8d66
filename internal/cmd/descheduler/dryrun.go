package descheduler

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/recovery"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// forecastGap is the least time between two forecasts, each of which covers the whole cluster.
const forecastGap = 250 * time.Millisecond

// dryRunOnce logs every verdict, and returns the lookups that failed.
func dryRunOnce(ctx context.Context, options judge.Options, limits judge.Limits) error {
	forecast, err := judge.ForecastOnce(ctx, options, limits)
	if err == nil {
		(&forecastLog{logger: klog.FromContext(ctx)}).print(forecast)
		err = errors.Join(forecast.Errors()...)
	}
	if err != nil {
		return errors.New("the dry run could not finish: " + text.Shorten(text.Clean(err.Error()), 2000))
	}
	return nil
}

// dryRunForever logs each verdict when it changes, until ctx ends.
func dryRunForever(ctx context.Context, options judge.Options, limits judge.Limits) {
	changed := make(chan struct{}, 1)
	options.Watch, options.Changed = true, func(string) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	planner, log := judge.NewPlanner(ctx, options), &forecastLog{logger: klog.FromContext(ctx)}
	for ok := true; ok; ok = apicall.Sleep(ctx, forecastGap) {
		wait := judge.ResyncPeriod
		switch forecast, err := planner.Forecast(limits); {
		case errors.Is(err, judge.ErrPending):
		case err != nil:
			log.logger.Error(nil, "Dry run: no verdicts can be given", "err", text.Clean(err.Error()))
			wait = apicall.RetryDelay(err)
		default:
			log.print(forecast)
			recovery.ObserveForecast(forecast, options.Clock.Now())
			if !forecast.NextChange.IsZero() {
				wait = min(wait, forecast.NextChange.Sub(options.Clock.Now()))
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// forecastLog logs what is new in each forecast.
type forecastLog struct {
	logger klog.Logger
	// printed is what was last said of each pod and node. It is nil before the first forecast.
	printed map[types.UID]verdict.Reason
}

func (l *forecastLog) print(forecast *judge.Forecast) {
	before := l.printed
	l.printed = map[types.UID]verdict.Reason{}
	isNew := func(uid types.UID, reason verdict.Reason) bool {
		defer func() { l.printed[uid] = reason }()
		return before[uid] != reason && l.printed[uid] != reason
	}
	for _, status := range forecast.Profiles {
		if before == nil && status.DownNodes == 0 {
			l.logger.Info("Dry run: no selected node is down", "profile", status.Profile.Name, "nodes", status.Brake.Nodes)
		}
	}
	for _, node := range forecast.Nodes {
		if err := node.Err(); err != nil && isNew(node.Object.UID, verdict.LookupFailed) {
			l.logger.Error(nil, "Dry run: would leave a node", "node", node.Object.Name, "err", text.Clean(err.Error()))
		}
		if node.Silent && isNew(node.Object.UID+"/state", verdict.NodeSilent) {
			l.logger.Info("Dry run: a node is silent", "node", node.Object.Name)
		}
		for _, view := range node.Views {
			if view.SilentTaint != judge.TaintsUnchanged && isNew(node.Object.UID+"/silent", "Taints") {
				l.logger.Info("Dry run: would change the taint "+verdict.SilentTaint, "profile", view.Profile.Name, "node", node.Object.Name, "adds", view.SilentTaint == judge.AddTaint)
			}
			if adds := view.Taints == judge.AddTaint; (adds || view.Taints == judge.RemoveTaints) && isNew(node.Object.UID, "Taints") {
				l.logger.Info("Dry run: would change Lifeboat's taints", "profile", view.Profile.Name, "node", node.Object.Name, "adds", adds)
			}
		}
		for i := range node.Pods {
			if pod := &node.Pods[i]; pod.View != nil && isNew(pod.Pod.UID, pod.Verdict.Reason) {
				l.printVerdict(pod, node.Time)
			}
		}
	}
}

func (l *forecastLog) printVerdict(pod *judge.Pod, now time.Time) {
	v := pod.Verdict
	logger := l.logger.WithValues("profile", pod.Profile.Name, "pod", klog.KObj(pod.Pod), "owner", workload.Owner(pod.Pod), "node", pod.Pod.Spec.NodeName, "action", v.Action, "reason", v.Reason)
	if v.At.After(now) {
		logger = logger.WithValues("until", v.At.UTC().Format(time.RFC3339))
	}
	if next := pod.AfterEviction; next != nil && v.Action == verdict.Evict {
		logger = logger.WithValues("thenAction", next.Action, "thenReason", next.Reason)
	}
	if v.Reason == verdict.WaitingForTaint {
		logger = logger.WithValues("advice", v.Reason.Advice(pod.Pod.Spec.NodeName, types.NamespacedName{}))
	}
	logger.Info("Dry run: verdict", "why", text.Clean(v.Detail))
}
