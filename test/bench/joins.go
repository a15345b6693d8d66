package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// joins has a sample for each node that joined. The writes and attempts include
// those for the probe that followed it, which shows that they are being counted.
type joins struct{ delays, writes, attempts series }

// measureJoins adds a node and probes at once, in each round. It counts the
// scheduler's effort from rest to rest.
func (r *waitingRun) measureJoins(ctx context.Context, name string) (joins, error) {
	empty := series{Name: name, Ours: true}
	j := joins{delays: empty, writes: empty, attempts: empty}
	before, err := effortAtRest(ctx, r.scheduler)
	if err != nil {
		return j, err
	}
	for range r.rounds {
		if err := joinNode(ctx, r.cluster, r.nodes); err != nil {
			return j, err
		}
		r.nodes++
		delay, err := r.probe(ctx)
		if err != nil {
			return j, err
		}
		after, err := effortAtRest(ctx, r.scheduler)
		if err != nil {
			return j, err
		}
		j.delays.add(delay.Seconds())
		j.writes.add(after.writes - before.writes)
		j.attempts.add(after.attempts - before.attempts)
		before = after
	}
	return j, nil
}

func (j joins) against(peer joins) []figure {
	noMore := func(unit string, ours, peer series) figure {
		return figure{
			Title: "A node joins and one pod is bound", Unit: unit, Series: []series{ours, peer},
			Targets: []target{{Name: "most beyond those with " + peer.Name, Value: ours.spread().Max - peer.spread().Median, Limit: 0}},
		}
	}
	return []figure{
		{
			Title: "A node joins: another pod to its binding", Unit: "s", Series: []series{j.delays, peer.delays},
			Targets: []target{{Name: "slowest probe", Value: j.delays.spread().Max, Limit: 1}},
		},
		noMore("writes", j.writes, peer.writes),
		noMore("scheduling attempts", j.attempts, peer.attempts),
	}
}

// joinNode makes the three writes by which a real node joins: it registers as not
// ready and tainted, it turns Ready, and the taint is taken off.
func joinNode(ctx context.Context, c *cluster.Cluster, i int) error {
	nodes := c.Client.CoreV1().Nodes()
	node := newNode(nodeName(i), corev1.ConditionFalse)
	node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
	node, err := nodes.Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	node.Status.Conditions = newNode(nodeName(i), corev1.ConditionTrue).Status.Conditions
	if node, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil {
		return err
	}
	node.Spec.Taints = nil
	_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
	return err
}
