package forecast

import (
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/node/topology"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// This file predicts what Kubernetes does about a dead node, at the controller manager's default settings.

// TaintInterval is how often Kubernetes gives a node of one zone its NoExecute taint.
const TaintInterval = 10 * time.Second

// KubernetesEviction returns when Kubernetes deletes a pod for the NoExecute taints that
// its node has now, whatever the pod's budgets say. It is zero if Kubernetes does not.
func KubernetesEviction(pod *corev1.Pod, node *corev1.Node) (at time.Time) {
	const century = 100 * 365 * 24 * 60 * 60
	_, since := verdict.Readiness(node)
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		var seconds int64
		if i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) }); i >= 0 {
			seconds = ptr.Deref(pod.Spec.Tolerations[i].TolerationSeconds, century)
		}
		if seconds < century {
			added := times.Max(ptr.Deref(taint.TimeAdded, metav1.NewTime(since)).Time, pod.CreationTimestamp.Time)
			at = times.MinNonZero(at, added.Add(time.Duration(max(0, seconds))*time.Second))
		}
	}
	return at
}

// zone counts the nodes of one zone.
type zone struct{ up, down int }

func countZones(nodes []*corev1.Node) map[string]zone {
	zones := map[string]zone{}
	for _, node := range nodes {
		key := topology.GetZoneKey(node)
		z := zones[key]
		if verdict.IsDown(node) {
			z.down++
		} else {
			z.up++
		}
		zones[key] = z
	}
	return zones
}

// taintDelays returns how long after they are marked down some Ready nodes get the NoExecute taint at the
// latest, if they fail together. A node whose taint Kubernetes would withhold is left out.
func taintDelays(zones map[string]zone, failing []*corev1.Node) map[string]time.Duration {
	const (
		unhealthyShare, unhealthyCount = 0.55, 3
		largeZone, slowInterval        = 50, 100 * time.Second
	)
	lost, survivors := map[string]int{}, -len(failing)
	for _, node := range failing {
		lost[topology.GetZoneKey(node)]++
	}
	for _, z := range zones {
		survivors += z.up
	}
	delays := map[string]time.Duration{}
	for _, node := range failing {
		key := topology.GetZoneKey(node)
		size, down := zones[key].up+zones[key].down, zones[key].down+lost[key]
		switch unhealthy := down < size && down >= unhealthyCount && float64(down) >= unhealthyShare*float64(size); {
		case survivors == 0 || unhealthy && size <= largeZone:
		case unhealthy:
			delays[node.Name] = time.Duration(lost[key]-1) * slowInterval
		default:
			delays[node.Name] = time.Duration(lost[key]-1) * TaintInterval
		}
	}
	return delays
}

// markedDown returns a node as Kubernetes leaves it when it has not heard from it, with these of its taints.
func markedDown(node *corev1.Node, at time.Time, taints ...corev1.Taint) *corev1.Node {
	marked := *node
	marked.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(at)}}
	marked.Spec.Taints = slices.Concat(node.Spec.Taints, taints)
	return &marked
}
