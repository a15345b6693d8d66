package judge

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/descheduler/pkg/api"
)

func TestTaintDelays(t *testing.T) {
	const withheld = -1
	for name, test := range map[string]struct {
		inZone, elsewhere, failing int
		want                       time.Duration
	}{
		"one node":                  {5, 5, 1, 0},
		"two of five":               {5, 5, 2, 10 * time.Second},
		"three of five":             {5, 5, 3, withheld},
		"a whole zone":              {5, 5, 5, 40 * time.Second},
		"the whole cluster":         {5, 0, 5, withheld},
		"most of a zone of over 50": {60, 5, 40, 3900 * time.Second},
	} {
		var nodes []*corev1.Node
		for i := range test.inZone + test.elsewhere {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprint(i < test.inZone)}}}
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			nodes = append(nodes, node)
		}
		got, comes := taintDelays(countZones(nodes), nodes[:test.failing])["0"]
		if !comes {
			got = withheld
		}
		if got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestScopeContains(t *testing.T) {
	scope := func(nodes string, include, exclude []string) Scope {
		s, err := Scope{}.WithNamespaces(&api.Namespaces{Include: include, Exclude: exclude}).Narrow(nodes, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	a, ab := []string{"a"}, []string{"a", "b"}
	for name, test := range map[string]struct {
		wide, narrow Scope
		want         bool
	}{
		"more labels":                {scope("x=1", nil, nil), scope("x=1,y=2", nil, nil), true},
		"fewer labels":               {scope("x=1,y=2", nil, nil), scope("x=1", nil, nil), false},
		"one of its namespaces":      {scope("", ab, nil), scope("", a, nil), true},
		"a namespace that it lacks":  {scope("", a, nil), scope("", ab, nil), false},
		"all namespaces":             {scope("", a, nil), scope("", nil, nil), false},
		"a namespace it leaves out":  {scope("", nil, a), scope("", ab, nil), false},
		"both leave a namespace out": {scope("", nil, a), scope("", nil, ab), true},
	} {
		if got := test.wide.Contains(test.narrow); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
