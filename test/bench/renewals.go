package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

var renewalPeriod = cluster.KubernetesTimers.LeaseRenewal

// renewals stands in for the kubelets of nodes that have none. It renews their
// Leases at a kubelet's pace, spread evenly.
type renewals struct {
	nodes int
	count atomic.Int64
	// stop returns the first renewal that failed.
	stop func() error
}

func startRenewals(ctx context.Context, c *cluster.Cluster, nodes int, name func(int) string) (*renewals, error) {
	client := c.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	leases := make([]*coordinationv1.Lease, nodes)
	err := inParallel(ctx, nodes, func(ctx context.Context, i int) (err error) {
		leases[i], err = client.Create(ctx, newLease(name(i)), metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	r := &renewals{nodes: nodes, stop: func() error { cancel(); return group.Wait() }}
	for i, lease := range leases {
		first := time.Now().Add(renewalPeriod * time.Duration(i) / time.Duration(nodes))
		group.Go(func() error { return r.renew(ctx, client, lease, first) })
	}
	return r, nil
}

func (r *renewals) renew(ctx context.Context, client coordinationclient.LeaseInterface, lease *coordinationv1.Lease, next time.Time) (err error) {
	for ; cluster.SleepUntil(ctx, next) == nil; next = next.Add(renewalPeriod) {
		lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
		// A renewal that is under way may finish, so that stopping is no failure.
		if lease, err = client.Update(context.WithoutCancel(ctx), lease, metav1.UpdateOptions{}); err != nil {
			return err
		}
		r.count.Add(1)
	}
	return nil
}

func newLease(node string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &node,
			LeaseDurationSeconds: ptr.To(int32(cluster.KubernetesTimers.LeaseDuration.Seconds())),
			RenewTime:            ptr.To(metav1.NowMicro()),
		},
	}
}
