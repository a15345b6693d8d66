package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// managedAttachAnnotation hands a node's volumes to the attach/detach controller.
const managedAttachAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"

// Zone returns the label of a zone, for nodes and for node selectors.
func Zone(name string) map[string]string {
	return map[string]string{corev1.LabelTopologyZone: name}
}

// AddNode adds a Ready, untainted node, whose machine answers on loopback. What capacity leaves out is 32 CPUs,
// 128 GiB and 500 pods.
func (c *Cluster) AddNode(ctx context.Context, name string, nodeLabels map[string]string, capacity corev1.ResourceList) (*Kubelet, error) {
	k, err := c.addNode(ctx, newNode(name, nodeLabels, capacity, corev1.ConditionTrue), healthy)
	if err != nil {
		return nil, err
	}
	// Admission taints every new node, and there may be no controller manager to undo that.
	return k, k.Update(ctx, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == corev1.TaintNodeNotReady
		})
	})
}

// AddStartingNode adds a node that renews its Lease, and reports Ready=False until [Kubelet.Revive].
func (c *Cluster) AddStartingNode(ctx context.Context, name string, nodeLabels map[string]string) (*Kubelet, error) {
	return c.addNode(ctx, newNode(name, nodeLabels, nil, corev1.ConditionFalse), notReady)
}

func (c *Cluster) addNode(ctx context.Context, node *corev1.Node, health health) (*Kubelet, error) {
	name := node.Name
	var machine *Machine
	var err error
	if hasMachines {
		if machine, err = c.NewMachine(); err != nil {
			return nil, fmt.Errorf("starting the machine of node %s: %w", name, err)
		}
		machine.Describe(&node.Status)
	}
	node, err = c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("creating node %s: %w", name, err)
	}
	lifetime, end := context.WithCancel(c.lifetime)
	k := &Kubelet{
		Name: name, Machine: machine, cluster: c, nodeUID: node.UID, end: end, health: health,
		wake: make(chan struct{}, 1), sandboxes: map[podKey]*sandbox{},
	}
	c.fleet.add(k)
	c.fleet.enqueueNode(name)
	go k.beat(lifetime)
	return k, k.renewLease(ctx)
}

// Update changes the Node's metadata or spec, as an operator would. The kubelet
// itself writes only the status, so such changes last.
func (k *Kubelet) Update(ctx context.Context, change func(*corev1.Node)) error {
	nodes := k.cluster.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := nodes.Get(ctx, k.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(node)
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// SetAddress gives the node the address of a machine, which need not be its own.
func (k *Kubelet) SetAddress(ctx context.Context, machine *Machine) error {
	patch := fmt.Appendf(nil, `{"status":{"addresses":[{"type":"InternalIP","address":%q}]}}`, machine.Endpoint.Addr())
	_, err := k.cluster.Client.CoreV1().Nodes().Patch(ctx, k.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// ClearAddress leaves the node with no address, so that only its Lease tells whether it lives.
func (k *Kubelet) ClearAddress(ctx context.Context) error {
	_, err := k.cluster.Client.CoreV1().Nodes().PatchStatus(ctx, k.Name, []byte(`{"status":{"addresses":null}}`))
	return err
}

// ReadyStatus returns the status of a node's Ready condition.
func ReadyStatus(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return corev1.ConditionUnknown
}

func newNode(name string, nodeLabels map[string]string, capacity corev1.ResourceList, ready corev1.ConditionStatus) *corev1.Node {
	resources := Resources(map[corev1.ResourceName]string{
		corev1.ResourceCPU: "32", corev1.ResourceMemory: "128Gi", corev1.ResourcePods: "500",
	})
	maps.Copy(resources, capacity)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      labels.Merge(labels.Set{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}, nodeLabels),
			Annotations: map[string]string{managedAttachAnnotation: "true"},
		},
		Status: corev1.NodeStatus{
			Capacity:    resources,
			Allocatable: resources,
			Conditions:  nodeConditions(nil, ready, time.Now()),
		},
	}
}
