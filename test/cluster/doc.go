// Package cluster runs a real Kubernetes control plane on loopback, with
// simulated kubelets that can die and return.
//
// Tests and plain programs both use it, so it returns errors and knows nothing
// of package testing:
//
//	c, err := cluster.Start(ctx, cluster.Options{})
//	defer c.Stop(ctx)
//	node, err := c.AddNode(ctx, "a", cluster.Zone("east"), nil)
//	err = c.CreateNamespace(ctx, "flink")
//	job, err := c.StartFlinkJob(ctx, cluster.FlinkOptions{Namespace: "flink", Name: "job", Replicas: 2})
//	err = job.WaitRunning(ctx)
//	node.Kill()
//	err = node.WaitReady(ctx, corev1.ConditionUnknown)
//	run, err := c.Run("lifeboat-descheduler", "--kubeconfig", c.Kubeconfig)
//	code, err := run.Wait(ctx)
//
// Tests that share a cluster take a zone each, because Kubernetes decides zone
// by zone whether to taint down nodes, and end with [Cluster.RemoveNamespace]
// and [Kubelet.Remove].
//
// Nothing outlives the program that called [Start], however it ends: on Linux
// the kernel kills every child, and a janitor removes the temporary directory.
package cluster
