package nodehealth

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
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

func TestMonitorStartsAgainIfItsFirstListStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, view := fake.NewClientset(lease("a", time.Unix(2e9, 0), 40)), &fakeNodes{silent: map[string]bool{}}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		m := NewMonitor(client, 15*time.Second, view)
		m.leases = &stallingLeases{LeaseInterface: m.leases}

		m.Run(ctx)

		if !view.silent["a"] {
			t.Error("the node was never found silent")
		}
	})
}

// stallingLeases never answers the first list.
type stallingLeases struct {
	coordinationclient.LeaseInterface
	stalled atomic.Bool
}

func (s *stallingLeases) List(ctx context.Context, options metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	if s.stalled.Swap(true) {
		return s.LeaseInterface.List(ctx, options)
	}
	<-ctx.Done()
	return nil, ctx.Err()
}
