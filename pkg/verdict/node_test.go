package verdict

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestBrake(t *testing.T) {
	rules := usualRules()
	state := func(node *corev1.Node) []Node { return []Node{rules.Node(node, nil, now)} }
	up, down := state(nodeThatIs(corev1.ConditionTrue, time.Hour)), state(nodeThatIs(corev1.ConditionUnknown, time.Hour))
	back := state(nodeThatIs(corev1.ConditionTrue, 30*time.Second))
	fenced := state(nodeThatIs(corev1.ConditionUnknown, time.Hour, corev1.Taint{Key: shutdownTaint}))
	young := nodeThatIs(corev1.ConditionTrue, 30*time.Second)
	young.CreationTimestamp = ago(time.Minute)

	for name, tc := range map[string]struct {
		limit string
		nodes []Node
		want  Brake
	}{
		"a percentage rounds down":          {"50%", slices.Concat(up, up, up, down, down), Brake{Down: 2, Allowed: 2, Nodes: 5}},
		"any percentage allows one":         {"1%", slices.Concat(up, down), Brake{Down: 1, Allowed: 1, Nodes: 2}},
		"no percent allows none":            {"0%", slices.Concat(up, down), Brake{Down: 1, Nodes: 2}},
		"a fenced node does not count":      {"3", slices.Concat(fenced, down), Brake{Down: 1, Allowed: 3, Nodes: 1}},
		"nor does it raise the share":       {"50%", slices.Concat(fenced, fenced, up, down, down), Brake{Down: 2, Allowed: 1, Nodes: 3}},
		"a node counts during its cooldown": {"1", slices.Concat(back, down), Brake{Down: 2, Allowed: 1, Nodes: 2, Changes: now.Add(90 * time.Second)}},
		"a join is no return":               {"1", slices.Concat(state(young), down), Brake{Down: 1, Allowed: 1, Nodes: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			rules := usualRules()
			rules.MaxNotReadyNodes = intstr.Parse(tc.limit)
			if diff := cmp.Diff(tc.want, rules.Brake(tc.nodes, now)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestTheBrakeForgetsANodeAtItsTime(t *testing.T) {
	rules := usualRules()
	rules.ForgetAfter = time.Hour
	var nodes []Node
	for ready, since := range map[corev1.ConditionStatus]time.Duration{corev1.ConditionTrue: 2 * time.Hour, corev1.ConditionUnknown: time.Hour, corev1.ConditionFalse: time.Minute} {
		nodes = append(nodes, rules.Node(nodeThatIs(ready, since), nil, now))
	}
	if diff := cmp.Diff(Brake{Down: 1, Allowed: 1, Nodes: 2, Changes: now.Add(59 * time.Minute)}, rules.Brake(nodes, now)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTaints(t *testing.T) {
	cloud, theirs := corev1.Taint{Key: shutdownTaint}, corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown"}
	ours := Fence(nil, now.Add(-10*time.Minute))
	added := taintAdded(corev1.TaintNodeOutOfService, "lifeboat", corev1.TaintEffectNoSchedule, 0)
	dead := leaseRenewed(time.Hour)
	for name, tc := range map[string]struct {
		has          []corev1.Taint
		lease        *coordinationv1.Lease
		allRemovable bool
		want         []corev1.Taint
	}{
		"a fenced node is put out of service":     {[]corev1.Taint{cloud}, dead, true, []corev1.Taint{cloud, added}},
		"not while a pod is protected":            {[]corev1.Taint{cloud}, dead, false, []corev1.Taint{cloud}},
		"not without a fence":                     {nil, dead, true, nil},
		"not beside someone else's":               {[]corev1.Taint{theirs}, dead, true, []corev1.Taint{theirs}},
		"ours stay while the node is dead":        {ours, dead, true, ours},
		"only ours come off at a fresh Lease":     {append([]corev1.Taint{cloud, theirs}, ours[0]), leaseRenewed(0), true, []corev1.Taint{cloud, theirs}},
		"ours come off after a life that is over": {ours, leaseRenewed(5 * time.Minute), true, []corev1.Taint{}},
	} {
		t.Run(name, func(t *testing.T) {
			rules := usualRules()
			rules.TaintOutOfService = true
			got, differ := rules.Taints(nodeThatIs(corev1.ConditionUnknown, time.Minute, tc.has...), tc.lease, tc.allRemovable, now)
			if diff := cmp.Diff(tc.want, got); diff != "" || differ == cmp.Equal(tc.has, tc.want) {
				t.Errorf("differ is %t; -want +got:\n%s", differ, diff)
			}
		})
	}
}

func TestAHeldNodeIsNotPutOutOfService(t *testing.T) {
	rules, node := usualRules(), nodeThatIs(corev1.ConditionUnknown, time.Hour, corev1.Taint{Key: shutdownTaint})
	rules.TaintOutOfService, node.Annotations = true, map[string]string{HoldAnnotation: ""}
	if taints, differ := rules.Taints(node, nil, true, now); differ {
		t.Errorf("got %v", taints)
	}
}
