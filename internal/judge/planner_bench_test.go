package judge_test

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const podsPerNode = 30

// BenchmarkVerdicts plans every down node of a cluster with a tenth of its nodes down.
func BenchmarkVerdicts(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			planner := judge.NewPlanner(b.Context(), clusterOf(nodes))
			// The brake or a failed lookup would make for much less work.
			stranded := nodes / 10 * podsPerNode
			want := map[verdict.Reason]int{verdict.EvictionDue: stranded / 3, verdict.RemovalDue: stranded / 3, verdict.Exclusive: stranded / 3}
			err := wait.PollUntilContextTimeout(b.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
				return maps.Equal(countReasons(planAll(planner)), want), nil
			})
			if err != nil {
				b.Fatalf("want the verdicts %v, got %v", want, countReasons(planAll(planner)))
			}
			for b.Loop() {
				planAll(planner)
			}
		})
	}
}

func planAll(planner *judge.Planner) (nodes []*judge.Node) {
	if snapshot, err := planner.Snapshot(); err == nil {
		for _, node := range snapshot.Nodes {
			reader := planner.Cache.Reader(node.Name, apicall.PriorityShared)
			nodes = append(nodes, snapshot.Judge(reader, node, reader.Now(), judge.ForPlan))
		}
	}
	return nodes
}

func countReasons(nodes []*judge.Node) map[verdict.Reason]int {
	reasons := map[verdict.Reason]int{}
	for _, node := range nodes {
		for _, pod := range node.Pods {
			reasons[pod.Verdict.Reason]++
		}
	}
	return reasons
}

func clusterOf(nodes int) judge.Options {
	source := memorySource{pods: map[string][]*corev1.Pod{}}
	for i := range nodes {
		node := newNode(fmt.Sprint("node-", i), i%10 == 0)
		source.nodes = append(source.nodes, node)
		for j := range podsPerNode {
			source.pods[node.Name] = append(source.pods[node.Name], newPod(fmt.Sprint("team-", i/50), node.Name, j))
		}
	}
	rules := verdict.Rules{
		ForceRemove:       verdict.Replaceable,
		ReplaceableOwners: []schema.GroupKind{{Group: appsv1.GroupName, Kind: "ReplicaSet"}},
		MaxNotReadyNodes:  intstr.FromString("50%"),
	}
	return judge.Options{
		Profiles:     []*judge.Profile{{Rules: rules, Filter: acceptAll{}}},
		CacheOptions: cluster.CacheOptions{Source: source, API: cluster.API{Client: fake.NewClientset()}, Clock: clock.RealClock{}},
	}
}

type acceptAll struct{}

func (acceptAll) Filter(*corev1.Pod) bool            { return true }
func (acceptAll) PreEvictionFilter(*corev1.Pod) bool { return true }

func newNode(name string, down bool) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))}
	if down {
		ready.Status = corev1.ConditionUnknown
		node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}}
	}
	node.Status.Conditions = []corev1.NodeCondition{ready}
	return node
}

// newPod is by turns running, terminating, and a StatefulSet's terminating pod.
func newPod(namespace, node string, i int) *corev1.Pod {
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

func (s memorySource) Nodes(context.Context) (cluster.List[*corev1.Node], error) {
	return cluster.List[*corev1.Node]{Items: s.nodes}, nil
}

func (s memorySource) Pods(_ context.Context, node string) (cluster.List[*corev1.Pod], error) {
	return cluster.List[*corev1.Pod]{Items: s.pods[node]}, nil
}
