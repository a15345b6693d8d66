package nodehealth

import (
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

type fakeNodes struct {
	down   []string
	silent map[string]bool
}

func (n *fakeNodes) IsUp(node string) bool              { return !slices.Contains(n.down, node) }
func (n *fakeNodes) SetSilent(node string, silent bool) { n.silent[node] = silent }

func lease(node string, renewed time.Time, seconds int32) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: renewed}, LeaseDurationSeconds: ptr.To(seconds)},
	}
}

func TestRenewals(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(2e9+int64(seconds), 0) }
	longAgo := at(-3600)
	var view *fakeNodes
	// Every Lease looks an hour old, as it would from a node with a wrong clock.
	start := func(renewing ...string) *renewals {
		view = &fakeNodes{silent: map[string]bool{}}
		r := newRenewals(15*time.Second, view)
		for _, node := range []string{"a", "b", "c", "d"} {
			r.observe(lease(node, longAgo, 40), at(0))
		}
		for _, node := range renewing {
			r.observe(lease(node, longAgo.Add(time.Second), 40), at(10))
		}
		return r
	}

	t.Run("a restart makes no node silent", func(t *testing.T) {
		if nodes, next, _ := start().overdue(at(14)); len(nodes) > 0 || !next.Equal(at(15)) {
			t.Errorf("overdue %v, next check at %s", nodes, next)
		}
	})
	t.Run("a relist is no renewal, and a renewal ends silence", func(t *testing.T) {
		r := start("b", "c", "d")
		r.observe(lease("a", longAgo, 40), at(10))
		if nodes, _, tooMany := r.overdue(at(15)); !slices.Equal(nodes, []string{"a"}) || tooMany {
			t.Fatalf("overdue %v, too many %t", nodes, tooMany)
		}
		if silent, _ := r.confirm(lease("a", longAgo, 40), true, at(15)); !silent || !view.silent["a"] {
			t.Error("the node did not turn silent")
		}
		if r.observe(lease("a", at(16), 40), at(16)); view.silent["a"] {
			t.Error("the node is still silent after a renewal")
		}
	})
	t.Run("a kubelet that renews less often gets longer", func(t *testing.T) {
		r := start("b", "c", "d")
		r.observe(lease("a", at(0), 120), at(0))
		if nodes, _, _ := r.overdue(at(24)); len(nodes) > 0 {
			t.Errorf("%v is overdue before its next renewal was due", nodes)
		}
	})
	t.Run("a newer Lease shows that the watch is behind", func(t *testing.T) {
		if silent, behind := start("b", "c", "d").confirm(lease("a", at(14), 40), true, at(15)); silent || !behind {
			t.Errorf("silent %t, behind %t", silent, behind)
		}
	})
	t.Run("most nodes at once are too many", func(t *testing.T) {
		r := start("d")
		if _, _, tooMany := r.overdue(at(15)); !tooMany {
			t.Fatal("three of four were not too many")
		}
		r.reset(at(15))
		if nodes, _, _ := r.overdue(at(29)); len(nodes) > 0 {
			t.Errorf("%v is overdue before another silentAfter", nodes)
		}
	})
	t.Run("nodes that are down do not count towards too many", func(t *testing.T) {
		r := start("d")
		view.down = []string{"a", "b"}
		if nodes, _, tooMany := r.overdue(at(15)); !slices.Equal(nodes, []string{"c"}) || tooMany {
			t.Errorf("overdue %v, too many %t", nodes, tooMany)
		}
	})
	for name, end := range map[string]func(*renewals){
		"a reset ends silence":                    func(r *renewals) { r.reset(at(16)) },
		"the Lease's deletion ends silence":       func(r *renewals) { _ = store{r}.Delete(lease("a", longAgo, 40)) },
		"a relist without the Lease ends silence": func(r *renewals) { _ = store{r}.Replace(nil, "") },
	} {
		t.Run(name, func(t *testing.T) {
			r := start("b", "c", "d")
			if r.confirm(lease("a", longAgo, 40), true, at(15)); !view.silent["a"] {
				t.Fatal("the node did not turn silent")
			}
			if end(r); view.silent["a"] {
				t.Error("the node is still silent")
			}
		})
	}
}
