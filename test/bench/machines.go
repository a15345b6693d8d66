package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// machines are the ports that a descheduler probes.
type machines []*cluster.Machine

func readyNodes(count int) []*corev1.Node {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = newNode(nodeName(i), corev1.ConditionTrue)
	}
	return nodes
}

// createMachines creates nodes that have no kubelets, each with a machine that answers.
func createMachines(ctx context.Context, c *cluster.Cluster, nodes []*corev1.Node) (machines, error) {
	all := make(machines, len(nodes))
	return all, inParallel(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		if all[i], err = c.NewMachine(); err != nil {
			return err
		}
		all[i].Describe(&nodes[i].Status)
		_, err = c.Client.CoreV1().Nodes().Create(ctx, nodes[i], metav1.CreateOptions{})
		return err
	})
}

// checkConnections fails unless every machine has that many open.
func (all machines) checkConnections(want int) error {
	wrong := 0
	for _, machine := range all {
		if machine.Traffic().Open != want {
			wrong++
		}
	}
	if wrong > 0 {
		return fmt.Errorf("%d of %d machines do not have %d open connections", wrong, len(all), want)
	}
	return nil
}

// awaitConnections waits until every machine has one for each replica.
func (all machines) awaitConnections(ctx context.Context, replicas ...*launch.Program) error {
	return replicas[len(replicas)-1].WaitUntil(ctx, "the probe's connections", func(context.Context) (bool, error) {
		return true, all.checkConnections(len(replicas))
	})
}

func (all machines) traffic() (sum cluster.Traffic) {
	for _, machine := range all {
		traffic := machine.Traffic()
		sum.Open, sum.Ended, sum.Bytes = sum.Open+traffic.Open, sum.Ended+traffic.Ended, sum.Bytes+traffic.Bytes
	}
	return sum
}
