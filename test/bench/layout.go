package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	podsPerNode = 20
	// leaseRunOut is when a Lease of one second has surely run out, though times are kept to the second.
	leaseRunOut = 2 * time.Second
)

// layout is a cluster with no kubelets, whose first nodes go down with their pods.
type layout struct{ nodes, down, namespaces int }

func (l layout) pods() int { return l.down * podsPerNode }

func (l layout) tenth() layout { return layout{l.nodes / 10, l.down / 10, l.namespaces / 10} }

func (l layout) sizedFor(m method) layout {
	if m.Tenth {
		return l.tenth()
	}
	return l
}

// namespace returns the namespace of pod i. No two pods of a node share one.
func (l layout) namespace(i int) string { return fmt.Sprint("team-", i%l.namespaces) }

// newPod returns pod i, which runs on a node that is to go down.
func (l layout) newPod(i int, options ...cluster.PodOption) *corev1.Pod {
	options = append([]cluster.PodOption{asApplication, cluster.OnNode(nodeName(i / podsPerNode % l.down))}, options...)
	return cluster.NewPod(l.namespace(i), fmt.Sprint("pod-", i), options...)
}

// withControllers is apiServerOnly with some controllers. It leaves out the garbage
// collector and the workloads' controllers, so the owners of pods need not exist.
func withControllers(names ...string) cluster.Options {
	options := apiServerOnly
	options.NoControllerManager = false
	options.ControllerManagerFlags = []string{"--controllers=" + strings.Join(append(names, "serviceaccount-controller"), ",")}
	return options
}

func ownedBy(apiVersion, kind string) cluster.PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "owner", UID: types.UID("owner-" + kind), Controller: ptr.To(true)}}
	}
}

// create makes the nodes, their machines, their Leases and the namespaces. Nothing renews the Leases.
// The nodes that are to go down do not answer, and their Leases run out after a second. The others last
// an hour, so that they are never overdue, and come later, so that the brake counts those nodes as up.
func (l layout) create(ctx context.Context, c *cluster.Cluster) error {
	all, err := createMachines(ctx, c, readyNodes(l.nodes))
	if err != nil {
		return err
	}
	for _, machine := range all[:l.down] {
		if err := machine.Set(cluster.Dropping); err != nil {
			return err
		}
	}
	if err := createLeases(ctx, c, 0, l.down, time.Second); err != nil {
		return err
	}
	if err := cluster.SleepUntil(ctx, time.Now().Add(leaseRunOut)); err != nil {
		return err
	}
	if err := createLeases(ctx, c, l.down, l.nodes, time.Hour); err != nil {
		return err
	}
	return inParallel(ctx, l.namespaces, func(ctx context.Context, i int) error { return c.CreateNamespace(ctx, l.namespace(i)) })
}

func createLeases(ctx context.Context, c *cluster.Cluster, from, to int, duration time.Duration) error {
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		lease := newLease(nodeName(from + i))
		lease.Spec.LeaseDurationSeconds = ptr.To(int32(duration.Seconds()))
		_, err := c.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, lease, metav1.CreateOptions{})
		return err
	})
}

// takeDown marks and taints the nodes as Kubernetes would. Create their pods
// first: a pod that is younger than its node's failure is never evicted.
func (l layout) takeDown(ctx context.Context, c *cluster.Cluster) error {
	now := metav1.Now()
	patch, err := json.Marshal(struct {
		Spec corev1.NodeSpec `json:"spec"`
	}{corev1.NodeSpec{Taints: []corev1.Taint{
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: &now},
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute, TimeAdded: &now},
	}}})
	if err != nil {
		return err
	}
	nodes := c.Client.CoreV1().Nodes()
	return inParallel(ctx, l.down, func(ctx context.Context, i int) error {
		node, err := nodes.Patch(ctx, nodeName(i), types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			return err
		}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", LastTransitionTime: now}}
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}
