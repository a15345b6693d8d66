package nodehealth

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestMonitorNeedsALiveReadToCallANodeSilent(t *testing.T) {
	renewed := time.Unix(2e9, 0)
	for name, tc := range map[string]struct {
		live   time.Time
		err    error
		silent bool
	}{
		"the read shows the same renewal": {live: renewed, silent: true},
		"the read shows a newer renewal":  {live: renewed.Add(time.Second)},
		"the read fails":                  {live: renewed, err: errors.New("connection refused")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewClientset(lease("a", renewed, 40))
				client.PrependReactor("get", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
					return true, lease("a", tc.live, 40), tc.err
				})
				view := &fakeNodes{silent: map[string]bool{}}
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()

				NewMonitor(client, 15*time.Second, view).Run(ctx)

				if view.silent["a"] != tc.silent {
					t.Errorf("silent: %t, want %t", view.silent["a"], tc.silent)
				}
			})
		})
	}
}
