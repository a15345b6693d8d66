package verdict

import (
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/silenttaint"
)

func streamingRules() Rules {
	rules := usualRules()
	rules.SilentAfter, rules.SkipTaintWait, rules.EvictAfter, rules.ForceRemoveAfter = 15*time.Second, true, 0, 0
	return rules
}

// silentFor returns the state of a node whose Lease has not changed for that long.
func (r Rules) silentFor(node *corev1.Node, d time.Duration) Node {
	return r.WithSilence(r.Node(node, leaseRenewed(d), now), Silence{Lease: leaseRenewed(d), UnchangedSince: now.Add(-d)}, now)
}

func silentTaint(d time.Duration) corev1.Taint {
	return taintAdded(SilentTaint, "", corev1.TaintEffectNoSchedule, d)
}

func TestTimersCountFromWhenANodeTurnedSilent(t *testing.T) {
	rules := streamingRules()
	rules.EvictAfter = time.Minute
	facts, want := Facts{Pod: oldPod(), Evictable: true}, now.Add(20*time.Second)
	for _, node := range []*corev1.Node{nodeThatIs(corev1.ConditionTrue, time.Hour), nodeThatIs(corev1.ConditionUnknown, 5*time.Second)} {
		if v := rules.Pod(facts, rules.silentFor(node, 55*time.Second), Brake{}, now); v.Reason != WaitingToEvict || !v.At.Equal(want) {
			t.Errorf("Ready=%s: got %+v, want to wait until %s", node.Status.Conditions[0].Status, v, want)
		}
	}
	if at := rules.SilentAt(Node{}, Silence{UnchangedSince: now.Add(-time.Minute), AnsweredAt: now}); !at.Equal(now) {
		t.Errorf("a machine that has just answered has been silent since %s", at)
	}
}

func TestOnlyAPodThatCameDespiteTheSilentTaintStays(t *testing.T) {
	const taintAge = 10 * time.Second
	rules := streamingRules()
	node := rules.silentFor(nodeThatIs(corev1.ConditionTrue, time.Hour, silentTaint(taintAge)), 30*time.Second)
	var pinned corev1.PodStatus
	bound := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}}
	reported := corev1.PodStatus{Conditions: bound.Conditions, StartTime: new(ago(0))}
	noSchedule := []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	for name, test := range map[string]struct {
		afterTaint  time.Duration
		status      corev1.PodStatus
		tolerations []corev1.Toleration
		want        Reason
	}{
		"created before the taint":              {-time.Second, reported, nil, EvictionDue},
		"given its node by its owner":           {0, pinned, nil, CreatedAfterDown},
		"reported by the node's kubelet":        {0, reported, nil, CreatedAfterDown},
		"bound in the taint's second":           {0, bound, nil, EvictionDue},
		"bound by a scheduler that is behind":   {4 * time.Second, bound, nil, EvictionDue},
		"bound by one that ignores the taint":   {5 * time.Second, bound, nil, CreatedAfterDown},
		"bound because it tolerates that taint": {0, bound, noSchedule, CreatedAfterDown},
	} {
		pod := oldPod()
		pod.CreationTimestamp, pod.Status, pod.Spec.Tolerations = ago(taintAge-test.afterTaint), test.status, test.tolerations
		if v := rules.Pod(Facts{Pod: pod, Evictable: true}, node, Brake{}, now); v.Reason != test.want {
			t.Errorf("a pod that was %s: got %+v, want %s", name, v, test.want)
		}
	}
}

func TestCountUnheard(t *testing.T) {
	rules := streamingRules()
	silent := rules.silentFor(nodeThatIs(corev1.ConditionTrue, time.Hour), 15*time.Second)
	down := rules.Node(nodeThatIs(corev1.ConditionUnknown, 0), leaseRenewed(50*time.Second), now)
	live := rules.Node(nodeThatIs(corev1.ConditionFalse, 0), leaseRenewed(0), now)
	for name, test := range map[string]struct {
		node  Node
		other Renewal
		down  int
	}{
		"heard from since the silent node should have been": {silent, Renewal{At: now.Add(-4 * time.Second)}, 0},
		"last heard from just before that":                  {silent, Renewal{At: now.Add(-5 * time.Second)}, 1},
		"only just back from an outage":                     {silent, Renewal{At: now, GapFrom: now.Add(-20 * time.Second), GapUntil: now}, 1},
		"back from an earlier outage":                       {silent, Renewal{At: now, GapFrom: now.Add(-time.Minute), GapUntil: now.Add(-20 * time.Second)}, 0},
		"lost with a down node, and not yet marked":         {down, Renewal{At: now.Add(-41 * time.Second)}, 1},
		"only just back from a later outage":                {down, Renewal{At: now, GapFrom: now.Add(-30 * time.Second), GapUntil: now}, 0},
		"beside a node that still renews its Lease":         {live, Renewal{At: now.Add(-9 * time.Second)}, 0},
	} {
		if got := rules.CountUnheard(Brake{}, test.node.MissedRenewal(), slices.Values([]Renewal{test.other}), now); got.Down != test.down {
			t.Errorf("%s: %d count as down, want %d", name, got.Down, test.down)
		}
	}
}

func TestSilentTaints(t *testing.T) {
	ready := func(taints ...corev1.Taint) *corev1.Node {
		return nodeThatIs(corev1.ConditionTrue, time.Hour, taints...)
	}
	held := ready()
	held.Annotations = map[string]string{HoldAnnotation: ""}
	longLease := leaseRenewed(25 * time.Second)
	longLease.Spec.LeaseDurationSeconds = ptr.To[int32](120)
	unreachable := DownTaint(corev1.ConditionUnknown, corev1.TaintEffectNoSchedule)
	for name, test := range map[string]struct {
		node        *corev1.Node
		lease       *coordinationv1.Lease
		found, want bool
	}{
		"a silent node gets it":                       {ready(), leaseRenewed(16 * time.Second), true, true},
		"a held node does not":                        {held, leaseRenewed(16 * time.Second), true, false},
		"an overdue Lease alone is not enough":        {ready(), leaseRenewed(16 * time.Second), false, false},
		"a new leader keeps it on an overdue node":    {ready(silentTaint(5 * time.Second)), leaseRenewed(21 * time.Second), false, true},
		"a renewal just before the taint ends it":     {ready(silentTaint(5 * time.Second)), leaseRenewed(6 * time.Second), false, false},
		"so does a later one, however long ago":       {ready(silentTaint(time.Minute)), leaseRenewed(30 * time.Second), false, false},
		"so does a long Lease that is on time":        {ready(silentTaint(0)), longLease, false, false},
		"a node with no Lease loses it":               {ready(silentTaint(0)), nil, false, false},
		"a down node keeps it until it has another":   {nodeThatIs(corev1.ConditionUnknown, 0, silentTaint(30*time.Second)), leaseRenewed(50 * time.Second), false, true},
		"a down node with Kubernetes' taint loses it": {nodeThatIs(corev1.ConditionUnknown, 0, silentTaint(30*time.Second), unreachable), leaseRenewed(50 * time.Second), true, false},
	} {
		taints, differ := SilentTaints(test.node, test.lease, test.found, now)
		if got := slices.ContainsFunc(taints, silenttaint.Is); got != test.want || differ != (got != HasSilentTaint(test.node)) {
			t.Errorf("%s: got %v, and that they differ: %t", name, taints, differ)
		}
	}
}
