package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

func podQuota(generation, pods int64) *v1alpha1.SchedulingQuota {
	return &v1alpha1.SchedulingQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "q", Generation: generation},
		Spec:       v1alpha1.SchedulingQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI)}},
	}
}

// bindingModel is what the scheduler and the API server know of one pod. Pods rank by their index.
type bindingModel struct {
	pod *corev1.Pod
	// assumed is set from Reserve until Unreserve.
	assumed     *ledger.Request
	sent, bound bool
	holds       int
}

func (m *bindingModel) mayBeBound() bool { return m.sent || m.bound || m.holds > 0 }

func TestNoBindingLeavesOverALimitAndNoneThatMayLandLosesItsCharge(t *testing.T) {
	const histories, steps, size = 200, 200, 8
	var passed, refused, releases int
	for seed := range uint64(histories) {
		r, l, limit := rand.New(rand.NewPCG(seed, 3)), ledger.New(time.Unix(2e9, 0)), int64(size)
		l.SetNode("node", false)
		l.SetQuota(podQuota(0, limit))
		pods := make([]*bindingModel, size)
		for i := range pods {
			pods[i] = &bindingModel{pod: benchmarkPod("ns", fmt.Sprint(i))}
		}
		for step := range int64(steps) {
			i := r.IntN(size)
			m := pods[i]
			switch action := r.IntN(10); {
			case action == 0:
				limit = r.Int64N(size)
				l.SetQuota(podQuota(step+1, limit))
			case m.bound:
				l.RemovePod(m.pod)
				pods[i] = &bindingModel{pod: m.pod}
			case action == 1 && m.mayBeBound():
				bound := m.pod.DeepCopy()
				bound.Spec.NodeName, m.bound = "node", true
				l.SetPod(bound)
			case action == 2 && m.holds > 0:
				l.Release(m.pod)
				m.holds--
				releases++
			case m.assumed == nil:
				if request := (&ledger.Request{Pod: m.pod}); len(l.Check(request)) == 0 {
					l.Assume(request, "node")
					m.assumed = request
				}
			case action < 5:
				if m.sent && action == 3 {
					l.Hold(m.pod)
					m.holds++
				}
				l.Forget(m.assumed)
				m.assumed, m.sent = nil, false
			default:
				// The pod competes with those that may be bound, and with those that rank before it.
				var certain, ahead int64
				for j, other := range pods {
					if j != i && other.mayBeBound() {
						certain++
					} else if j < i && l.HasPod(other.pod) {
						ahead++
					}
				}
				want := l.IsAssumed(m.assumed) && certain+ahead < limit
				err := l.CheckBinding(m.pod)
				if (err == nil) != want {
					t.Fatalf("seed %d: got %v with %d pods that may be bound, %d ahead, and a limit of %d", seed, err, certain, ahead, limit)
				}
				if want {
					m.sent = true
					passed++
				} else {
					refused++
				}
			}
			for _, m := range pods {
				if charged := l.HasPod(m.pod); m.mayBeBound() && !charged || !m.mayBeBound() && m.assumed == nil && charged {
					t.Fatalf("seed %d: %+v is charged: %t", seed, m, charged)
				}
			}
		}
	}
	if min(passed, refused, releases) < histories {
		t.Errorf("%d passed, %d refused and %d released are too few to show anything", passed, refused, releases)
	}
}

func TestABindingTakesNoRoomFromPodsOutsideItsQuota(t *testing.T) {
	l := ledger.New(time.Unix(2e9, 0))
	first, second, outside := &ledger.Request{Pod: benchmarkPod("ns", "a")}, &ledger.Request{Pod: benchmarkPod("ns", "b")}, &ledger.Request{Pod: benchmarkPod("ns", "c")}
	outside.Pod.Spec.ActiveDeadlineSeconds = new(int64(60))
	for _, request := range []*ledger.Request{first, second, outside} {
		l.Assume(request, "node")
	}
	q := podQuota(1, 1)
	q.Spec.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeNotTerminating}
	l.SetQuota(q)

	if err := l.CheckBinding(first.Pod); err != nil || l.IsAssumed(second) || !l.IsAssumed(outside) {
		t.Errorf("got %v; the second pod is assumed: %t, and the one outside: %t", err, l.IsAssumed(second), l.IsAssumed(outside))
	}
}
