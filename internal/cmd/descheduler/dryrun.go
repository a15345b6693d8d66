package descheduler

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// dryRun logs verdicts. A long-running one logs each only when it changes.
type dryRun struct {
	logger   klog.Logger
	printed  map[string]map[types.UID]verdict.Reason
	failures map[string]error
}

func newDryRun(logger klog.Logger) *dryRun {
	return &dryRun{logger: logger, printed: map[string]map[types.UID]verdict.Reason{}, failures: map[string]error{}}
}

func (d *dryRun) print(profile string, report *plan.Report) {
	logger := d.logger.WithValues("profile", profile)
	before, now := d.printed[profile], map[types.UID]verdict.Reason{}
	isNew := func(uid types.UID, reason verdict.Reason) bool {
		now[uid] = reason
		return before[uid] != reason
	}
	if before == nil && len(report.Nodes) == 0 {
		logger.Info("Dry run: no selected node is down", "nodes", report.Brake.Nodes)
	}
	for _, node := range report.Nodes {
		taints, differ := report.Rules.Taints(node.Object, node.Lease, node.AllRemovable, report.Time)
		switch {
		case node.Err != nil && isNew(node.Object.UID, verdict.LookupFailed):
			logger.Error(nil, "Dry run: would leave a node", "node", node.Object.Name, "err", text.Clean(node.Err.Error()))
		case node.Err == nil && differ && isNew(node.Object.UID, "Taints"):
			logger.Info("Dry run: would change Lifeboat's taints", "node", node.Object.Name, "adds", len(taints) > len(node.Object.Spec.Taints))
		}
		for _, pod := range node.Pods {
			if isNew(pod.Pod.UID, pod.Verdict.Reason) {
				printVerdict(logger, pod, report.Time)
			}
		}
	}
	d.printed[profile], d.failures[profile] = now, errors.Join(report.Errors()...)
}

func printVerdict(logger klog.Logger, pod *plan.Pod, now time.Time) {
	v := pod.Verdict
	logger = logger.WithValues("pod", klog.KObj(pod.Pod), "node", pod.Pod.Spec.NodeName, "action", v.Action, "reason", v.Reason)
	if v.At.After(now) {
		logger = logger.WithValues("until", v.At.UTC().Format(time.RFC3339))
	}
	if next := pod.AfterEviction; next != nil && v.Action == verdict.Evict {
		logger = logger.WithValues("thenAction", next.Action, "thenReason", next.Reason)
	}
	logger.Info("Dry run: verdict", "why", text.Clean(v.Detail))
}

// err returns the lookups that failed in the last pass.
func (d *dryRun) err() error {
	var errs []error
	for _, err := range d.failures {
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return errors.New("the dry run could not finish: " + text.Shorten(text.Clean(err.Error()), 2000))
	}
	return nil
}
