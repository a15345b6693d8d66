package judge

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Budgets are the PodDisruptionBudgets that cover a pod. The API server enforces
// them. They are read only to name a refuser, and to tell when it may allow an eviction.
type Budgets []*policyv1.PodDisruptionBudget

// Covering returns those of the budgets that cover a pod.
func (b Budgets) Covering(pod *corev1.Pod) Budgets {
	return slices.DeleteFunc(slices.Clone(b), func(budget *policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err != nil || budget.Namespace != pod.Namespace || !selector.Matches(labels.Set(pod.Labels))
	})
}

// Room returns how many evictions of such pods the budgets allow now.
func (b Budgets) Room(pod *corev1.Pod) int {
	switch {
	case !b.Apply(pod):
		return math.MaxInt
	case len(b) > 1:
		return 0
	}
	return int(b[0].Status.DisruptionsAllowed)
}

// Apply reports whether evicting the pod takes one of the budgets' disruptions.
func (b Budgets) Apply(pod *corev1.Pod) bool {
	if len(b) == 0 || pod.Status.Phase == corev1.PodPending || verdict.IsFinished(pod) {
		return false
	}
	spec, status := b[0].Spec, b[0].Status
	intact := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	unreadyMayGo := intact || ptr.Deref(spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	return len(b) > 1 || podutil.IsPodReady(pod) || !unreadyMayGo
}

// Version differs whenever one of the budgets has changed, come or gone. It is never empty.
func (b Budgets) Version() string {
	versions := make([]string, len(b))
	for i, budget := range b {
		versions[i] = budget.ResourceVersion
	}
	return fmt.Sprint(versions)
}

// Refusal is the verdict on a pod whose eviction the budgets refuse.
func (b Budgets) Refusal() verdict.Verdict {
	if len(b) == 1 {
		return Refusal(fmt.Sprintf("PodDisruptionBudget %s needs %d healthy pods and has %d", b[0].Name, b[0].Status.DesiredHealthy, b[0].Status.CurrentHealthy))
	}
	names := make([]string, len(b))
	for i, budget := range b {
		names[i] = budget.Name
	}
	return Refusal("PodDisruptionBudgets " + strings.Join(names, ", ") + " all cover it, and Kubernetes evicts no pod that has more than one")
}

// Refusal is the verdict on a pod that the API server will not let go, in the refuser's words.
func Refusal(detail string) verdict.Verdict {
	return verdict.Verdict{Action: verdict.Leave, Reason: verdict.EvictionBlocked, Detail: text.Shorten(text.Clean(detail), 500)}
}
