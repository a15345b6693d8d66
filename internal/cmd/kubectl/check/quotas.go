package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

const quotasCheck = "quotas"

// addQuotas reports whether the SchedulingQuotas are enforced. It adds nothing if there are none.
func (r *checks) addQuotas(ctx context.Context, c *connection.Connection, schedulerInstalled bool) {
	list, err := c.ListQuotas(ctx, metav1.NamespaceAll)
	switch {
	case err == nil:
		r.addEnforcement(list.Items, schedulerInstalled)
	case schedulerInstalled && !apierrors.IsNotFound(err): // A missing CRD has a check of its own.
		r.add(quotasCheck, warned, "could not be checked: %v", quotaclient.Explain(err))
	}
}

// quotaFinding is one line of the check, which all quotas in the same state share.
type quotaFinding struct {
	result  outcome
	message string
}

func (r *checks) addEnforcement(quotas []v1alpha1.SchedulingQuota, schedulerInstalled bool) {
	var findings []quotaFinding
	names := map[quotaFinding][]string{}
	for i := range quotas {
		finding := enforcementOf(quotas[i].Status.Conditions, schedulerInstalled)
		if names[finding] == nil {
			findings = append(findings, finding)
		}
		names[finding] = append(names[finding], klog.KObj(&quotas[i]).String())
	}
	for _, finding := range findings {
		r.add(quotasCheck, finding.result, "%s: %s", firstFew(names[finding]), finding.message)
	}
}

func enforcementOf(conditions []metav1.Condition, schedulerInstalled bool) quotaFinding {
	switch enforced := meta.FindStatusCondition(conditions, v1alpha1.ConditionEnforced); {
	case enforced != nil && enforced.Status != metav1.ConditionTrue:
		finding := quotaFinding{warned, cmp.Or(enforced.Message, "not enforced, for the reason "+enforced.Reason)}
		if enforced.Reason == v1alpha1.ReasonPluginDisabled {
			finding.result = failed
		}
		return finding
	case len(conditions) == 0:
		return quotaFinding{warned, "not taken up by any scheduler yet"}
	case !schedulerInstalled: // A status stays as it was when its scheduler is uninstalled.
		return quotaFinding{warned, "may no longer be enforced, as no Deployment of Lifeboat's scheduler was found"}
	case enforced == nil:
		return quotaFinding{passed, "taken up by a scheduler that is too old to report pods that go to another"}
	}
	return quotaFinding{passed, "enforced"}
}

func firstFew(names []string) string {
	const limit = 3
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
