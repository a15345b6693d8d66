package check

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
)

func TestCheckFailsUnlessSomeoneHoldsTheLeadersLease(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		holder string
		// ages are those of the Lease's renewal at each reading.
		ages []time.Duration
		want outcome
	}{
		"it is held":                     {"a", []time.Duration{time.Second}, passed},
		"it has been released":           {"", []time.Duration{0, 0}, failed},
		"it has run out":                 {"a", []time.Duration{time.Minute, time.Minute}, failed},
		"this computer's clock is ahead": {"a", []time.Duration{time.Minute, 58 * time.Second}, passed},
	} {
		client := fake.NewClientset()
		c := &connection.Connection{}
		c.Client = client
		client.PrependReactor("get", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			renewed := metav1.NewMicroTime(now.Add(-test.ages[0]))
			test.ages = test.ages[1:]
			return true, &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &test.holder, RenewTime: &renewed, LeaseDurationSeconds: new(int32(15))}}, nil
		})
		var result checks

		result.addLeader(t.Context(), c, installation.Program{Component: "scheduler"}, clocktesting.NewFakeClock(now))

		if len(result.Checks) != 1 || result.Checks[0].Result != test.want {
			t.Errorf("%s: got %+v, want %s", name, result.Checks, test.want)
		}
	}
}
