package notreadynodes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// preview is a dry run. It adds to the survey what the real run finds out by
// trying: budgets, the policy's limits, and what follows an eviction. The host's
// evictor counts but sends nothing.
func (p *plugin) preview(ctx context.Context) error {
	report, err := p.surveyor.Survey(ctx)
	if err != nil {
		return err
	}
	known := map[string]namespaceBudgets{}
	for _, node := range report.Nodes {
		for _, pod := range node.Pods {
			switch pod.Verdict.Reason {
			case verdict.EvictionDue:
				p.previewEviction(ctx, pod, known)
				fallthrough
			case verdict.WaitingToEvict, verdict.WaitingForTaint, verdict.WaitingForToleration:
				if pod.Err == nil {
					pod.AfterEviction = ptr.To(p.afterEviction(pod, node.State, report))
				}
			default:
			}
		}
	}
	p.metrics.observe(report)
	if len(report.Errors()) == 0 {
		p.metrics.finished(p.clock.Now())
	}
	p.host.Preview(report)
	p.wakeAt(report.NextChange())
	return nil
}

type namespaceBudgets struct {
	all budgets
	err error
}

func (p *plugin) previewEviction(ctx context.Context, pod *plan.Pod, known map[string]namespaceBudgets) {
	namespace, found := known[pod.Pod.Namespace]
	if !found {
		namespace.all, namespace.err = p.listBudgets(ctx, pod.Pod.Namespace)
		known[pod.Pod.Namespace] = namespace
	}
	if namespace.err != nil {
		pod.Fail(namespace.err)
		return
	}
	covering := namespace.all.covering(pod.Pod)
	admitted, spends := covering.admit(pod.Pod)
	if !admitted {
		pod.Verdict = refusal(covering.refusal())
		return
	}
	switch limit, err := p.tryEviction(ctx, pod.Pod); {
	case err != nil:
		pod.Fail(err)
	case limit != nil:
		pod.Verdict = *limit
	case spends:
		covering[0].Status.DisruptionsAllowed--
	}
}

// afterEviction is the verdict on a pod at the moment it has been evicted.
func (p *plugin) afterEviction(pod *plan.Pod, node verdict.Node, report *plan.Report) verdict.Verdict {
	at := report.Time
	if pod.Verdict.At.After(at) {
		at = pod.Verdict.At
	}
	grace := ptr.Deref(pod.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	evicted := *pod.Pod
	evicted.DeletionGracePeriodSeconds = &grace
	evicted.DeletionTimestamp = &metav1.Time{Time: at.Add(time.Duration(grace) * time.Second)}
	facts := pod.Facts
	facts.Pod = &evicted
	return p.rules.Pod(facts, node, report.Brake, at)
}
