package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Enforcement is which of the scheduler's profiles run the plugin that enforces quotas.
type Enforcement struct {
	Plugin   string
	Profiles []string
}

func (e Enforcement) observed() metav1.Condition {
	if len(e.Profiles) == 0 {
		return e.pluginDisabled(v1alpha1.ConditionObserved)
	}
	return metav1.Condition{
		Type: v1alpha1.ConditionObserved, Status: metav1.ConditionTrue, Reason: "Counted",
		Message: "Pods that are scheduled with " + e.Plugin + " wait for room in this quota",
	}
}

func (e Enforcement) enforced(totals ledger.Totals) metav1.Condition {
	if len(e.Profiles) == 0 {
		return e.pluginDisabled(v1alpha1.ConditionEnforced)
	}
	var others []string
	for _, name := range slices.Sorted(maps.Keys(totals.Schedulers)) {
		if !slices.Contains(e.Profiles, name) {
			others = append(others, text.Quote(name))
		}
	}
	ours := strings.Join(e.Profiles, " or ")
	if len(others) == 0 {
		return metav1.Condition{
			Type: v1alpha1.ConditionEnforced, Status: metav1.ConditionTrue, Reason: "Enforced",
			Message: "No running pod names another scheduler than " + ours,
		}
	}
	return metav1.Condition{
		Type: v1alpha1.ConditionEnforced, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonOtherScheduler,
		Message: fmt.Sprintf("The quota is not enforced for the pods whose schedulerName is %s: they are charged, but nothing holds them back. Set their schedulerName to %s",
			text.Shorten(strings.Join(others, " or "), 500), ours),
	}
}

func (e Enforcement) pluginDisabled(conditionType string) metav1.Condition {
	return metav1.Condition{
		Type: conditionType, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonPluginDisabled,
		Message: "The quota is not enforced, as no profile of the scheduler runs " + e.Plugin + ". Enable that plugin under multiPoint",
	}
}

// logEnforcement logs that a quota is not enforced, if its new status is the first to say so.
func logEnforcement(logger klog.Logger, q *v1alpha1.SchedulingQuota, status v1alpha1.SchedulingQuotaStatus) {
	before := meta.FindStatusCondition(q.Status.Conditions, v1alpha1.ConditionEnforced)
	now := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEnforced)
	if now.Status == metav1.ConditionFalse && (before == nil || before.Message != now.Message) {
		logger.Info("A SchedulingQuota is not enforced", "quota", klog.KObj(q), "reason", now.Reason, "message", now.Message)
	}
}
