package notreadynodes

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// budgets are PodDisruptionBudgets of one namespace. The API server enforces
// them; they are read only to name a refuser, and to foretell one in a dry run.
type budgets []*policyv1.PodDisruptionBudget

func (p *plugin) listBudgets(ctx context.Context, namespace string) (budgets, error) {
	list, err := apicall.List(ctx, p.live.Caller, p.live.Client.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the PodDisruptionBudgets of namespace %s: %w", namespace, err)
	}
	all := make(budgets, len(list.Items))
	for i := range list.Items {
		all[i] = &list.Items[i]
	}
	return all, nil
}

func (b budgets) covering(pod *corev1.Pod) budgets {
	var covering budgets
	for _, budget := range b {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, budget)
		}
	}
	return covering
}

// admit foretells whether the budgets that cover a pod let it be evicted, and
// whether that uses up one of their disruptions.
func (b budgets) admit(pod *corev1.Pod) (admitted, spends bool) {
	if len(b) == 0 || pod.Status.Phase == corev1.PodPending || verdict.IsFinished(pod) {
		return true, false
	}
	if len(b) > 1 {
		return false, false
	}
	spec, status := b[0].Spec, b[0].Status
	intact := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	if !isReady(pod) && (intact || ptr.Deref(spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow) {
		return true, false
	}
	return status.DisruptionsAllowed > 0, true
}

// refusal names the budgets that cover a pod.
func (b budgets) refusal() string {
	if len(b) == 1 {
		return fmt.Sprintf("PodDisruptionBudget %s needs %d healthy pods and has %d", b[0].Name, b[0].Status.DesiredHealthy, b[0].Status.CurrentHealthy)
	}
	names := make([]string, len(b))
	for i, budget := range b {
		names[i] = budget.Name
	}
	return "PodDisruptionBudgets " + strings.Join(names, ", ") + " all cover it, and Kubernetes evicts no pod that has more than one"
}

func isReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
