package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const podsPerHealthyNode = 30

// measureSimulate times a forecast for each node of a healthy cluster. Its peer only prints the same pods.
func measureSimulate(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	size := layout{nodes: 1000, namespaces: 200}.sizedFor(m)
	if err := size.fillHealthy(ctx, c); err != nil {
		return nil, err
	}
	times := []series{{Name: "kubectl lifeboat simulate", Ours: true}, {Name: "kubectl get pods"}}
	commands := [][]string{
		{launch.CLI, "simulate", "--output=json", "--policy-config-file", launch.StreamingValues},
		{stockKubectl, "get", "pods", "--all-namespaces", "--output=wide"},
	}
	err := takeTurns(m.Rounds, len(times), func(i int) error {
		start := time.Now()
		output, err := launch.Run(ctx, c, commands[i][0], commands[i][1:]...)
		times[i].add(time.Since(start).Seconds())
		if err == nil && times[i].Ours {
			err = size.checkForecast(output)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return []figure{{
		Title: fmt.Sprintf("A forecast for each of %d nodes, with %d pods", size.nodes, size.nodes*podsPerHealthyNode), Unit: "s", Series: times,
		Targets: []target{{Name: "slowest run", Value: times[0].spread().Max, Limit: 30}},
	}}, nil
}

// healthyWorkloads are those that each namespace has.
var healthyWorkloads = [][]cluster.PodOption{
	{asTaskManager, ownedBy("apps/v1", "Deployment")},
	{cluster.WithLabels(underBudget), ownedBy("apps/v1", "ReplicaSet")},
	{ownedBy("apps/v1", "StatefulSet")},
}

// fillHealthy gives every node its pods, and every namespace a full quota and a budget.
func (l layout) fillHealthy(ctx context.Context, c *cluster.Cluster) error {
	if err := l.create(ctx, c); err != nil {
		return err
	}
	pods := l.nodes * podsPerHealthyNode
	err := inParallel(ctx, pods, func(ctx context.Context, i int) error {
		options := append([]cluster.PodOption{asApplication, cluster.OnNode(nodeName(i / podsPerHealthyNode))}, healthyWorkloads[i%len(healthyWorkloads)]...)
		return createAsRunning(ctx, c, cluster.NewPod(l.namespace(i), fmt.Sprint("pod-", i), options...))
	})
	if err != nil {
		return err
	}
	return inParallel(ctx, l.namespaces, func(ctx context.Context, i int) error {
		if err := createBudget(ctx, c, l.namespace(i), 1); err != nil {
			return err
		}
		return createFullQuota(ctx, c, l.namespace(i), pods/l.namespaces)
	})
}

// checkForecast fails unless the answer covers every workload.
func (l layout) checkForecast(output string) error {
	var answer struct {
		Nodes     []string
		Workloads []json.RawMessage
	}
	if err := json.Unmarshal([]byte(output), &answer); err != nil {
		return err
	}
	if want := l.namespaces * len(healthyWorkloads); len(answer.Nodes) != l.nodes || len(answer.Workloads) != want {
		return fmt.Errorf("the forecast has %d of %d nodes and %d of %d workloads", len(answer.Nodes), l.nodes, len(answer.Workloads), want)
	}
	return nil
}
