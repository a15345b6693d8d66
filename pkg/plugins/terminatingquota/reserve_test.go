package terminatingquota

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota"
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
				pending := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod", UID: "1"}}
				stored := pending.DeepCopy()
				stored.Spec.NodeName = tc.node
				client, reachable := fake.NewClientset(stored), time.Now().Add(time.Minute)
				client.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
					return time.Now().Before(reachable), nil, errors.New("connection refused")
				})
				p := &plugin{lifetime: t.Context(), cache: quota.NewCache(clock.RealClock{}), clients: clients{outcomes: client.CoreV1()}}
				seen, _ := p.cache.Admit(pending)
				reserved, _ := p.cache.Reserve(seen.Request, "node")
				state := framework.NewCycleState()
				state.Write(stateKey, &cycle{Snapshot: seen, reserved: reserved})

				p.Unreserve(t.Context(), state, pending, "node")

				// The bubble's time passes at once.
				if time.Sleep(50 * time.Second); !p.cache.IsAssumed(reserved) {
					t.Fatal("a failed lookup was read as not bound")
				}
				if time.Sleep(time.Minute); p.cache.IsAssumed(reserved) != tc.charged {
					t.Errorf("charged: %t, want %t", !tc.charged, tc.charged)
				}
			})
		})
	}
}
