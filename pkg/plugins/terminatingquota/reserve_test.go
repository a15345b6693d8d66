package terminatingquota

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"
)

func TestUnreserveKeepsTheChargeUntilThePodIsKnownToBeUnbound(t *testing.T) {
	for name, tc := range map[string]struct {
		node    string
		charged bool
	}{
		"the binding failed":       {"", false},
		"only its answer was lost": {"node", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pod := modelPod{namespace: "ns", name: "pod", uid: "1"}
				pending := pod.object()
				pod.node = tc.node
				client, reachable := fake.NewClientset(pod.object()), time.Now().Add(time.Minute)
				client.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
					return time.Now().Before(reachable), nil, errors.New("connection refused")
				})
				p := &plugin{lifetime: t.Context(), books: newBooks(clock.RealClock{}), client: client}
				seen, _ := p.books.check(pending)
				p.books.reserve(&seen.request, "node")
				state := framework.NewCycleState()
				state.Write(stateKey, seen)

				p.Unreserve(t.Context(), state, pending, "node")

				// The bubble's time passes at once.
				if time.Sleep(50 * time.Second); !p.books.holds(&seen.request) {
					t.Fatal("a failed lookup was read as not bound")
				}
				if time.Sleep(time.Minute); p.books.holds(&seen.request) != tc.charged {
					t.Errorf("charged: %t, want %t", !tc.charged, tc.charged)
				}
			})
		})
	}
}
