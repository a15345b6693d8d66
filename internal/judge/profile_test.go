package judge

import (
	"testing"

	"sigs.k8s.io/descheduler/pkg/api"
)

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
