package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	// stallLength is how long a kubelet hangs on an API server that has died. Its node stays Ready.
	stallLength = 35 * time.Second
	// shutdownLength is the time from Ready=False to the loss of power.
	shutdownLength = 5 * time.Second
	// deletionDelay is the time from the loss of power to the deletion of the Node.
	deletionDelay = 4 * time.Second
)

// scenario is a way for nodes to die.
type scenario struct {
	// name is that of its series, and zone is how the names of its zones begin.
	name, zone string
	// The first nodes die, and the kubelets of the next ones stall. Each of those has a worker.
	nodes, dead, stalled int
	// beside are the arguments to give beside the preset.
	beside []string
	// withLeader runs two replicas, and kills the leader with the node.
	withLeader bool
	// before and after, if set, run just before and just after the loss of power.
	before, after func(context.Context, *death) error
}

var (
	loneDeath     = &scenario{name: "a lone death", zone: "lone", nodes: smallZone, dead: 1}
	bySilentAfter = &scenario{name: "with silentAfter alone", zone: "silent-after", nodes: smallZone, dead: 1, beside: []string{"unansweredAfter: 0s"}}

	harderDeaths = []*scenario{
		{name: "3 of 9 die, 2 more stall", zone: "stall", nodes: 9, dead: 3, stalled: 2, after: stallKubelets},
		{name: "Ready=False first", zone: "shutdown", nodes: smallZone, dead: 1, before: beginShutdown},
		{name: "the Node is deleted", zone: "deleted", nodes: smallZone, dead: 1, after: deleteNode},
		{name: "the cluster doubles", zone: "doubling", nodes: smallZone, dead: 1, before: doubleZone},
	}
	leaderDeaths = []*scenario{
		{name: "the leader dies too", zone: "leader", nodes: smallZone, dead: 1, withLeader: true},
		{name: "the leader, after a 500", zone: "leader-500", nodes: smallZone, dead: 1, withLeader: true, before: failOneElectionRequest},
	}

	scenarios = slices.Concat([]*scenario{loneDeath, bySilentAfter}, harderDeaths, leaderDeaths)
)

// stallKubelets has them miss their renewals while their machines answer.
func stallKubelets(ctx context.Context, d *death) error {
	for _, node := range d.nodes[d.scenario.dead:][:d.scenario.stalled] {
		node.SyncPodsOnly()
		defer node.Revive()
	}
	return cluster.SleepUntil(ctx, time.Now().Add(stallLength))
}

// beginShutdown also renews the Lease, so the power goes at the same phase in every round.
func beginShutdown(ctx context.Context, d *death) error {
	powerLoss := time.Now().Add(shutdownLength)
	d.nodes[0].ReportNotReady()
	if err := d.nodes[0].WaitReady(ctx, corev1.ConditionFalse); err != nil {
		return err
	}
	return cluster.SleepUntil(ctx, powerLoss)
}

func deleteNode(ctx context.Context, d *death) error {
	if err := cluster.SleepUntil(ctx, time.Now().Add(deletionDelay)); err != nil {
		return err
	}
	return d.cluster.Client.CoreV1().Nodes().Delete(ctx, d.nodes[0].Name, metav1.DeleteOptions{})
}

// doubleZone adds nodes that answer and renew their Leases, but do not turn Ready.
func doubleZone(ctx context.Context, d *death) error {
	name := func(i int) string { return fmt.Sprint(d.name, "-new-", i) }
	nodes := make([]*corev1.Node, len(d.nodes))
	for i := range nodes {
		nodes[i] = newNode(name(i), corev1.ConditionFalse)
		maps.Copy(nodes[i].Labels, cluster.Zone(d.name))
	}
	if _, err := createMachines(ctx, d.cluster, nodes); err != nil {
		return err
	}
	// The renewals end with the context.
	_, err := startRenewals(ctx, d.cluster, len(nodes), name)
	return err
}

// failOneElectionRequest answers the standby's next request for the leader's Lease with a 500.
func failOneElectionRequest(ctx context.Context, d *death) error {
	var failed atomic.Bool
	d.standbyProxy.SetHook(func(r cluster.Request) cluster.Fault {
		if r.Resource != "leases" || r.Namespace != metav1.NamespaceSystem || failed.Swap(true) {
			return cluster.Fault{}
		}
		return cluster.Fault{Status: http.StatusInternalServerError}
	})
	return d.descheduler().WaitUntil(ctx, "the standby to ask for the leader's Lease", func(context.Context) (bool, error) {
		return failed.Load(), nil
	})
}
