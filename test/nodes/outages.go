//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
)

const (
	// unansweredAfter is that of the streaming values.
	unansweredAfter = 10 * time.Second
	// blip is the longest outage that must cost no pod, and longOutage is one that must.
	blip       = unansweredAfter - 2*time.Second
	longOutage = unansweredAfter + 2*time.Second

	// beforeRenewal is how long before a renewal is due an outage at the worst phase begins.
	beforeRenewal = 750 * time.Millisecond
	// rollStep is the time between the blips of two nodes, when one rolls across them.
	rollStep = 2 * time.Second
	// kubeletOutage is long enough for a node to be silent, if its Lease were all that counted.
	kubeletOutage = 30 * time.Second
	// shortPause and lifeboatOutage are below and above the time for which a leader may fail to renew its Lease.
	shortPause     = 6 * time.Second
	lifeboatOutage = 20 * time.Second
)

// cutOff takes the links of some nodes down for a while.
func cutOff(ctx context.Context, length time.Duration, nodes ...*realnode.Node) error {
	var errs []error
	for _, node := range nodes {
		errs = append(errs, node.CutOff())
	}
	errs = append(errs, sleep(ctx, length))
	for _, node := range nodes {
		errs = append(errs, node.Reconnect())
	}
	return errors.Join(errs...)
}

// cutOffAtWorstPhase has each outage begin just before a renewal, so that the Lease is overdue for nearly all of it.
func (b *testbed) cutOffAtWorstPhase(ctx context.Context, node *realnode.Node, lengths ...time.Duration) error {
	for _, length := range lengths {
		if err := b.waitWorstPhase(ctx, node); err != nil {
			return err
		}
		if err := cutOff(ctx, length, node); err != nil {
			return err
		}
	}
	return nil
}

// waitWorstPhase waits for a renewal of a node's Lease, and then until the next is nearly due. The time in the
// Lease would not do: a kubelet counts its period from when the request has ended, which an outage delays.
func (b *testbed) waitWorstPhase(ctx context.Context, node *realnode.Node) error {
	var first string
	err := cluster.Await(ctx, "node "+node.Name+" to renew its Lease", func(ctx context.Context) (bool, error) {
		lease, err := b.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if first == "" {
			first = lease.ResourceVersion
		}
		return lease.ResourceVersion != first, nil
	})
	if err != nil {
		return err
	}
	return sleep(ctx, b.Timers.LeaseRenewal-beforeRenewal)
}

// rollBlip gives one node after another a blip, so that several are always cut off.
func rollBlip(ctx context.Context, nodes []*realnode.Node) error {
	var group errgroup.Group
	for i, node := range nodes {
		group.Go(func() error {
			if err := sleep(ctx, time.Duration(i)*rollStep); err != nil {
				return err
			}
			return cutOff(ctx, blip, node)
		})
	}
	return group.Wait()
}

// interrupt stops a service for a while. The node's containers run on.
func interrupt(ctx context.Context, node *realnode.Node, service realnode.Service, length time.Duration) error {
	if err := node.Stop(service); err != nil {
		return err
	}
	return errors.Join(sleep(ctx, length), node.Start(service))
}

// restartKubelet has each restart find the kubelet anywhere from starting up to well at work.
func (b *testbed) restartKubelet(ctx context.Context, node *realnode.Node, times int) error {
	random := rand.New(rand.NewPCG(1, 2))
	for range times {
		if err := interrupt(ctx, node, realnode.Kubelet, 0); err != nil {
			return err
		}
		if err := sleep(ctx, time.Duration(random.Int64N(int64(b.Timers.LeaseRenewal)))); err != nil {
			return err
		}
	}
	return nil
}

// testProbe has a node miss renewals in both ways, so that only the probe can tell that it lives.
func (b *testbed) testProbe(ctx context.Context, node *realnode.Node) error {
	if err := interrupt(ctx, node, realnode.Kubelet, kubeletOutage); err != nil {
		return err
	}
	return b.cutOffAtWorstPhase(ctx, node, blip)
}

// passAddress moves one node to a new address. Once the old one has not answered for longer
// than unansweredAfter, another node takes it. Both then have their probes tested.
func (b *testbed) passAddress(ctx context.Context, from, to *realnode.Node) error {
	address := from.Address()
	if err := from.ChangeAddress(ctx, from.SpareAddress()); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return b.testProbe(ctx, from) })
	group.Go(func() error {
		if err := sleep(ctx, longOutage); err != nil {
			return err
		}
		if err := to.ChangeAddress(ctx, address); err != nil {
			return err
		}
		return b.testProbe(ctx, to)
	})
	return group.Wait()
}

// pauseLeaderBriefly pauses the leader late in a rolling blip's first outage, for too short a time to lose its Lease.
// When it wakes, it last heard of that node more than unansweredAfter ago.
func (b *testbed) pauseLeaderBriefly(ctx context.Context, nodes []*realnode.Node) error {
	leader, err := b.waitLeader(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return rollBlip(ctx, nodes) })
	group.Go(func() error {
		if err := sleep(ctx, blip-time.Second); err != nil {
			return err
		}
		return leader.pauseDuring(ctx, func() error { return sleep(ctx, shortPause) })
	})
	return group.Wait()
}

// pauseLeaderUntilReplaced has the standby take over, and the old leader wake, during a rolling blip.
func (b *testbed) pauseLeaderUntilReplaced(ctx context.Context, nodes []*realnode.Node) error {
	leader, err := b.waitLeader(ctx)
	if err != nil {
		return err
	}
	rolling, rolled := context.WithCancel(ctx)
	defer rolled()
	var group errgroup.Group
	group.Go(func() error {
		defer rolled()
		return rollBlip(ctx, nodes)
	})
	group.Go(func() error { return leader.pauseDuring(ctx, func() error { return b.waitSuccessor(rolling, leader) }) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("during the blip: %w", err)
	}
	return b.waitRestarted(ctx, leader)
}

// cutOffLeader gives the leader's own node a blip.
func (b *testbed) cutOffLeader(ctx context.Context) error {
	leader, err := b.waitLeader(ctx)
	if err != nil {
		return err
	}
	return cutOff(ctx, blip, leader.node)
}

// cutOffLifeboat cuts both replicas off, until to them no machine has answered and no Lease
// has been renewed for longer than unansweredAfter. The leader gives up, and starts again.
func (b *testbed) cutOffLifeboat(ctx context.Context) error {
	leader, err := b.waitLeader(ctx)
	if err != nil {
		return err
	}
	if err := cutOff(ctx, lifeboatOutage, b.named(b.hosts)...); err != nil {
		return err
	}
	return b.waitRestarted(ctx, leader)
}
