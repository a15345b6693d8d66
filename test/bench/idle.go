package main

import (
	"context"
	"fmt"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	idleNodes         = 100
	fewPods, manyPods = 1_000, 10_000
)

// idler is a descheduler whose policy finds nothing to do, with what its passes cost.
type idler struct {
	peer, policy     string
	memory, podBytes series
}

// measureIdle measures a pass with no node down, then again with ten times the pods.
func measureIdle(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	if err := createNodes(ctx, c, idleNodes); err != nil {
		return nil, err
	}
	few, err := idleAt(ctx, c, 0, fewPods, m.Rounds)
	if err != nil {
		return nil, err
	}
	many, err := idleAt(ctx, c, fewPods, manyPods, m.Rounds)
	if err != nil {
		return nil, err
	}
	return []figure{{
		Title: "Idle pass: peak memory", Unit: "MiB",
		Series:  []series{few[0].memory, many[0].memory, few[1].memory, many[1].memory},
		Targets: []target{ratio(many[0].memory, many[1].memory, 1.0/3), ratio(many[0].memory, few[0].memory, 1.1)},
	}, {
		Title: "Idle pass: pods read", Unit: "MB",
		Series:  []series{few[0].podBytes, many[0].podBytes, few[1].podBytes, many[1].podBytes},
		Targets: []target{{Name: "most read in a pass", Value: max(few[0].podBytes.spread().Max, many[0].podBytes.spread().Max)}},
	}}, nil
}

// idleAt grows the cluster to that many pods. It returns Lifeboat first, then its peer.
func idleAt(ctx context.Context, c *cluster.Cluster, present, pods, rounds int) ([]*idler, error) {
	err := inParallel(ctx, pods-present, func(ctx context.Context, i int) error {
		return createRunningPod(ctx, c, fmt.Sprint("pod-", present+i), nodeName(i%idleNodes))
	})
	if err != nil {
		return nil, err
	}
	ours, stock := series{Name: fmt.Sprintf("Lifeboat, %d pods", pods), Ours: true}, series{Name: fmt.Sprintf("stock, %d pods", pods)}
	idlers := []*idler{
		{policy: ourPolicy(""), memory: ours, podBytes: ours},
		{peer: stockDescheduler, policy: fmt.Sprintf(policy, "RemovePodsViolatingNodeTaints", ""), memory: stock, podBytes: stock},
	}
	return idlers, takeTurns(rounds, len(idlers), func(i int) error { return idlers[i].pass(ctx, c) })
}

func (d *idler) pass(ctx context.Context, c *cluster.Cluster) error {
	proxy, err := c.StartProxy(c.Kubeconfig)
	if err != nil {
		return err
	}
	defer proxy.Close()
	process, err := runPass(ctx, c, launch.Descheduler{Peer: d.peer, Policy: d.policy, Kubeconfig: proxy.Kubeconfig})
	if err != nil {
		return err
	}
	read := map[string]int64{}
	for _, request := range proxy.Requests() {
		read[request.Resource] += request.ResponseBytes
	}
	if read["nodes"] == 0 {
		return fmt.Errorf("%s made no pass: it read no nodes", process.Name())
	}
	d.memory.add(float64(process.PeakRSS()) / (1 << 20))
	d.podBytes.add(float64(read["pods"]) / 1e6)
	return nil
}
