package forecast_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

type acceptAll struct{}

func (acceptAll) Filter(*corev1.Pod) bool            { return true }
func (acceptAll) PreEvictionFilter(*corev1.Pod) bool { return true }

func newNode(name string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}
}

func TestAForecastUsesUpBudgetsAndLimitsAsAPassWould(t *testing.T) {
	const (
		due     = verdict.EvictionDue
		blocked = verdict.EvictionBlocked
		limited = verdict.EvictionLimit
	)
	budget := func(name string, disruptions int32) runtime.Object {
		return &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{DesiredHealthy: 1, DisruptionsAllowed: disruptions},
		}
	}
	for name, tc := range map[string]struct {
		budgets []runtime.Object
		limits  judge.Limits
		denied  string
		want    []verdict.Reason
	}{
		"nothing is in the way":      {want: []verdict.Reason{due, due, due}},
		"a budget allows two":        {budgets: []runtime.Object{budget("a", 2)}, want: []verdict.Reason{due, due, blocked}},
		"two budgets cover the pods": {budgets: []runtime.Object{budget("a", 9), budget("b", 9)}, want: []verdict.Reason{blocked, blocked, blocked}},
		"a limit for each node":      {limits: judge.Limits{PerNode: ptr.To[uint](1)}, want: []verdict.Reason{due, limited, limited}},
		"a limit for each namespace": {limits: judge.Limits{PerNamespace: ptr.To[uint](2)}, want: []verdict.Reason{due, due, limited}},
		"budgets cannot be read":     {denied: "poddisruptionbudgets", want: slices.Repeat([]verdict.Reason{verdict.LookupFailed}, 3)},
		"the Lease cannot be read":   {denied: "leases", want: slices.Repeat([]verdict.Reason{verdict.LookupFailed}, 3)},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewClientset(tc.budgets...)
			client.PrependReactor("*", tc.denied, func(action clienttesting.Action) (bool, runtime.Object, error) {
				return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("not for you"))
			})
			objects := []runtime.Object{newNode("node-0", corev1.ConditionUnknown), newNode("node-1", corev1.ConditionTrue)}
			for i := range 3 {
				objects = append(objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint("web-", i)}, Spec: corev1.PodSpec{NodeName: "node-0"}})
			}
			for _, object := range objects {
				if err := client.Tracker().Add(object); err != nil {
					t.Fatal(err)
				}
			}
			rules := verdict.Rules{ForceRemove: verdict.Replaceable, SkipTaintWait: true, MaxNotReadyNodes: intstr.FromString("50%")}
			options := judge.Options{
				Profiles:     []*judge.Profile{{Rules: rules, Filter: acceptAll{}}},
				CacheOptions: cluster.CacheOptions{API: cluster.API{Client: client}, Clock: clock.RealClock{}},
			}

			f, err := forecast.Once(t.Context(), options, tc.limits)
			if err != nil {
				t.Fatal(err)
			}

			var got []verdict.Reason
			for _, pod := range f.Nodes[0].Pods {
				got = append(got, pod.Verdict.Reason)
				if next, _ := forecast.AfterEviction(f.Nodes[0], &pod); pod.Err == nil && next.Action != verdict.Remove {
					t.Errorf("after its eviction, pod %s would be left: %v", pod.Pod.Name, next)
				}
			}
			if !slices.Equal(got, tc.want) || (len(f.Errors()) == 1) != (tc.denied != "") {
				t.Errorf("got %v and the errors %v, want %v", got, f.Errors(), tc.want)
			}
			reads := map[string]bool{}
			for _, action := range client.Actions() {
				read := fmt.Sprint(action.GetVerb(), " ", action.GetResource().Resource)
				if verb := action.GetVerb(); reads[read] || verb != "get" && verb != "list" {
					t.Errorf("it sent %s, which is a write or was sent before", read)
				}
				reads[read] = true
			}
		})
	}
}
