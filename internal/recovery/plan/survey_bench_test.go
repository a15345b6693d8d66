package plan_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const benchmarkPodsPerNode = 30

// BenchmarkVerdicts surveys a cluster with a tenth of its nodes down.
func BenchmarkVerdicts(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			surveyor := benchmarkSurveyor(nodes)
			var report *plan.Report
			for b.Loop() {
				var err error
				if report, err = surveyor.Survey(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
			// The brake or a failed lookup would have made for a much shorter survey.
			stranded, reasons := nodes/10*benchmarkPodsPerNode, countReasons(report)
			for _, reason := range []verdict.Reason{verdict.EvictionDue, verdict.RemovalDue, verdict.Exclusive} {
				if reasons[reason] != stranded/3 {
					b.Fatalf("want a third of %d verdicts to be %s, got %v", stranded, reason, reasons)
				}
			}
		})
	}
}

func countReasons(report *plan.Report) map[verdict.Reason]int {
	reasons := map[verdict.Reason]int{}
	for _, node := range report.Nodes {
		for _, pod := range node.Pods {
			reasons[pod.Verdict.Reason]++
		}
	}
	return reasons
}

func benchmarkSurveyor(nodes int) *plan.Surveyor {
	source := memorySource{pods: map[string][]*corev1.Pod{}}
	for i := range nodes {
		node := benchmarkNode(fmt.Sprint("node-", i), i%10 == 0)
		source.nodes = append(source.nodes, node)
		for j := range benchmarkPodsPerNode {
			source.pods[node.Name] = append(source.pods[node.Name], benchmarkPod(fmt.Sprint("team-", i/50), node.Name, j))
		}
	}
	return &plan.Surveyor{
		Source: source,
		Live:   plan.Live{Client: fake.NewClientset()},
		Rules: verdict.Rules{
			ForceRemove:       verdict.Replaceable,
			ReplaceableOwners: []schema.GroupKind{{Group: appsv1.GroupName, Kind: "ReplicaSet"}},
			MaxNotReadyNodes:  intstr.FromString("50%"),
		},
		Evictable: func(*corev1.Pod) bool { return true },
		Clock:     clock.RealClock{},
	}
}

func benchmarkNode(name string, down bool) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))}
	if down {
		ready.Status = corev1.ConditionUnknown
		node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}}
	}
	node.Status.Conditions = []corev1.NodeCondition{ready}
	return node
}

// benchmarkPod is by turns running, terminating, and a StatefulSet's terminating pod.
func benchmarkPod(namespace, node string, i int) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(node, "-", i)}, Spec: corev1.PodSpec{NodeName: node}}
	kind := [...]string{"ReplicaSet", "ReplicaSet", "StatefulSet"}[i%3]
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&metav1.ObjectMeta{Name: "owner"}, appsv1.SchemeGroupVersion.WithKind(kind))}
	if i%3 > 0 {
		pod.DeletionTimestamp = &metav1.Time{Time: time.Now()}
	}
	return pod
}

type memorySource struct {
	nodes []*corev1.Node
	pods  map[string][]*corev1.Pod
}

func (s memorySource) Nodes(context.Context) ([]*corev1.Node, error) { return s.nodes, nil }

func (s memorySource) Lease(context.Context, string) (*coordinationv1.Lease, error) {
	return &coordinationv1.Lease{}, nil
}

func (s memorySource) Pods(_ context.Context, node string) ([]*corev1.Pod, error) {
	return s.pods[node], nil
}
