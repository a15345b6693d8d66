package quota

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// recount fills a ledger like the scheduler's with one namespace, so that the
// answer does not depend on a running scheduler. Only the reservations come from the quotas' status.
func recount(quotas []*v1alpha1.SchedulingQuota, pods []*corev1.Pod, nodes map[string]nodeLookup, now time.Time) []quotaStatus {
	sums := ledger.New(now)
	reported := map[string]v1alpha1.DiscountReason{}
	for _, q := range quotas {
		sums.SetQuota(q)
		for _, pod := range q.Status.DiscountedPods {
			reported[pod.Node] = pod.Reason
		}
	}
	for _, pod := range pods {
		if name := pod.Spec.NodeName; pod.DeletionTimestamp != nil && name != "" {
			setNode(sums, name, nodes[name], reported[name])
		}
		sums.SetPod(pod)
	}
	waiting := waitingPods(sums, pods)
	var described []quotaStatus
	for _, totals := range sums.Totals(quotas[0].Namespace) {
		described = append(described, describeQuota(totals, waiting[totals.Quota.Name]))
	}
	return described
}

// describeFromStatus gives the sums that the scheduler last wrote, for a namespace whose pods cannot be listed.
func describeFromStatus(quotas []*v1alpha1.SchedulingQuota) []quotaStatus {
	var described []quotaStatus
	for _, q := range quotas {
		reported := describeQuota(ledger.Totals{
			Quota: q, Used: q.Status.Used, Discounted: q.Status.Discounted, DiscountedPods: q.Status.DiscountedPods,
			Reserved: q.Status.Reserved, Reservations: q.Status.Reservations, MoreReservations: q.Status.MoreReservations,
		}, nil)
		reported.WaitingPodCount = int(q.Status.WaitingPodCount)
		described = append(described, reported)
	}
	return described
}

type nodeLookup struct {
	node *corev1.Node
	err  error
}

// readNodes adds to known the node of each terminating pod, unless it is there already.
func readNodes(ctx context.Context, c *connection.Connection, pods []*corev1.Pod, known map[string]nodeLookup) {
	for _, pod := range pods {
		name := pod.Spec.NodeName
		if _, found := known[name]; found || pod.DeletionTimestamp == nil || name == "" {
			continue
		}
		node, err := apicall.Get(ctx, c.Caller, c.Client.CoreV1().Nodes().Get, name)
		if err != nil {
			c.Warn("the state of node %s is the one that the scheduler last wrote: %v", name, err)
		}
		known[name] = nodeLookup{node: node, err: err}
	}
}

// setNode records a node in the ledger. It relies on the reason that the scheduler
// reported for silence, which only the scheduler can tell, and for a node that cannot be read.
func setNode(sums *ledger.Ledger, name string, lookup nodeLookup, reported v1alpha1.DiscountReason) {
	sums.SetSilent(name, reported == v1alpha1.ReasonNodeSilent)
	if lookup.node != nil {
		sums.SetNode(name, verdict.IsDown(lookup.node))
	} else if lookup.err != nil && reported != v1alpha1.ReasonNodeGone {
		sums.SetNode(name, reported == v1alpha1.ReasonNodeDown)
	}
}

// waitingPods returns, by quota, the unbound pods that do not fit.
func waitingPods(sums *ledger.Ledger, pods []*corev1.Pod) map[string][]waitingPod {
	waiting := map[string][]waitingPod{}
	for _, pod := range pods {
		schedulable := pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 && pod.DeletionTimestamp == nil && !verdict.IsFinished(pod)
		if _, ours := verdict.UsesOurScheduler(pod); !ours || !schedulable {
			continue
		}
		for _, refusal := range sums.Check(&ledger.Request{Pod: pod}) {
			waiting[refusal.Quota] = append(waiting[refusal.Quota], waitingPod{Name: pod.Name, Created: pod.CreationTimestamp.UTC(), Message: refusal.Message()})
		}
	}
	return waiting
}

func describeQuota(totals ledger.Totals, waiting []waitingPod) quotaStatus {
	q := totals.Quota
	observed := meta.FindStatusCondition(q.Status.Conditions, v1alpha1.ConditionObserved)
	var notEnforced string
	if enforced := meta.FindStatusCondition(q.Status.Conditions, v1alpha1.ConditionEnforced); enforced != nil && enforced.Status == metav1.ConditionFalse {
		notEnforced = enforced.Message
	}
	var more int
	for _, group := range totals.MoreReservations {
		more += len(group.Owners)
	}
	slices.SortFunc(waiting, func(a, b waitingPod) int { return cmp.Compare(a.Name, b.Name) })
	return quotaStatus{
		Namespace: q.Namespace, Name: q.Name, Discount: q.Spec.Discount,
		Observed: observed != nil && observed.ObservedGeneration == q.Generation && observed.Status != metav1.ConditionFalse,
		Limit:    q.Spec.Hard, Used: totals.Used, Discounted: totals.Discounted,
		Reserved: totals.Reserved, Reservations: totals.Reservations, MoreReservations: more, NotEnforced: notEnforced,
		DiscountedPods:  append([]v1alpha1.DiscountedPod{}, totals.DiscountedPods...),
		WaitingPods:     append([]waitingPod{}, waiting...),
		WaitingPodCount: len(waiting),
		totals:          totals,
	}
}
