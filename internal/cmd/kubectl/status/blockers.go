package status

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/advice"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/blocker"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/dryrun"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// relatedObjects are the volumes, quotas and budgets that can delay a replacement. No verdict takes them into account.
type relatedObjects struct {
	volumes *blocker.Volumes
	quotas  *blocker.Quotas
	budgets map[string]judge.Budgets
}

// readRelatedObjects reads the objects of a namespace, or of all for "". Each failure becomes a warning.
func readRelatedObjects(ctx context.Context, c *connection.Connection, namespace string) *relatedObjects {
	return &relatedObjects{
		volumes: blocker.ReadVolumes(ctx, c, namespace),
		quotas:  blocker.ReadQuotas(ctx, c, namespace),
		budgets: readBudgets(ctx, c, namespace),
	}
}

// readBudgets returns the PodDisruptionBudgets by namespace. A failure becomes a warning.
func readBudgets(ctx context.Context, c *connection.Connection, namespace string) map[string]judge.Budgets {
	all, err := connection.List[*policyv1.PodDisruptionBudget](ctx, c, "PodDisruptionBudgets", c.Client.PolicyV1().PodDisruptionBudgets, namespace, metav1.ListOptions{})
	if err != nil {
		c.Warn("a budget may delay an eviction that is not yet due: %v", err)
	}
	budgets := map[string]judge.Budgets{}
	for _, budget := range all {
		budgets[budget.Namespace] = append(budgets[budget.Namespace], budget)
	}
	return budgets
}

// blockersOf returns all that blocks a pod on a down node, or its replacement. The nodes in up are those that are not down.
func (r *relatedObjects) blockersOf(node *judge.Node, planned *judge.Pod, up []*corev1.Node) []blocker.Blocker {
	if planned.Verdict.Reason == verdict.NodeLost {
		return nil // A DaemonSet's pod has no replacement.
	}
	pod := planned.Pod
	blockers := verdictBlockers(pod, planned.Verdict)
	if next, found := forecast.AfterEviction(node, planned); found {
		blockers = append(blockers, verdictBlockers(pod, next)...)
	}
	blockers = append(blockers, verdictBlockers(pod, r.laterRefusal(planned))...)
	// That a pod needs a fence is said before all else.
	if i := slices.IndexFunc(blockers, func(b blocker.Blocker) bool { return b.Kind == string(verdict.Exclusive) }); i > 0 {
		blockers[0], blockers[i] = blockers[i], blockers[0]
	}
	if finalizers := dryrun.RulesFor(planned).LastingFinalizers(pod); len(finalizers) > 0 {
		blockers = append(blockers, blocker.Blocker{Kind: "Finalizer", Message: fmt.Sprintf(
			"the pod object stays until the finalizer %s is gone. %s", strings.Join(finalizers, ", "), advice.ForPod(pod, verdict.FinalizerBlocked))})
	}
	return slices.Concat(blockers, r.volumes.OfPod(pod, node.Object, up), r.quotas.OfPod(pod))
}

func (r *relatedObjects) laterRefusal(pod *judge.Pod) verdict.Verdict {
	return forecast.LaterRefusal(pod, r.budgets[pod.Pod.Namespace])
}

// verdictBlockers returns the verdict as a Blocker if it blocks the pod. It leaves out finalizers, which blockersOf reports whatever the verdict is.
func verdictBlockers(pod *corev1.Pod, v verdict.Verdict) []blocker.Blocker {
	group := v.Reason.Group()
	blocks := group == verdict.GroupProtected || group == verdict.GroupBlocked || v.Reason == verdict.WaitingForTaint || v.Reason == verdict.BrakeEngaged
	if !blocks || v.Reason == verdict.FinalizerBlocked {
		return nil
	}
	return []blocker.Blocker{{Kind: string(v.Reason), Message: advice.Explain(pod, v)}}
}
