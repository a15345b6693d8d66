package judge_test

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
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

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
			options := clusterOf(10)
			options.Live.Client = client
			var pods []*corev1.Pod
			for i := range 3 {
				pods = append(pods, newPod("team", "node-0", 3*i))
			}
			options.Source.(memorySource).pods["node-0"] = pods

			forecast, err := judge.ForecastOnce(t.Context(), options, tc.limits)
			if err != nil {
				t.Fatal(err)
			}

			var got []verdict.Reason
			for _, pod := range forecast.Nodes[0].Pods {
				if got = append(got, pod.Verdict.Reason); pod.Err == nil && pod.AfterEviction.Action != verdict.Remove {
					t.Errorf("after its eviction, pod %s would be left: %v", pod.Pod.Name, pod.AfterEviction)
				}
			}
			if !slices.Equal(got, tc.want) || (len(forecast.Errors()) == 1) != (tc.denied != "") {
				t.Errorf("got %v and the errors %v, want %v", got, forecast.Errors(), tc.want)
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
