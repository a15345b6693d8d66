package plan

import (
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// Source supplies the objects that a survey starts from. They must not be modified.
type Source interface {
	Nodes(ctx context.Context) ([]*corev1.Node, error)
	// Lease returns nil if the node has none.
	Lease(ctx context.Context, node string) (*coordinationv1.Lease, error)
	Pods(ctx context.Context, node string) ([]*corev1.Pod, error)
}

// Live is a Source that asks the API server every time.
type Live struct {
	Client kubernetes.Interface
	Caller apicall.Caller
}

var _ Source = Live{}

// Nodes returns all nodes.
func (l Live) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	nodes, _, err := l.listNodes(ctx)
	return nodes, err
}

// Node returns one node, or nil if it is gone.
func (l Live) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := apicall.Get(ctx, l.Caller, l.Client.CoreV1().Nodes().Get, name)
	if err != nil {
		return nil, fmt.Errorf("reading node %s: %w", name, err)
	}
	return node, nil
}

// Lease returns a node's Lease, or nil if it has none.
func (l Live) Lease(ctx context.Context, node string) (*coordinationv1.Lease, error) {
	lease, err := apicall.Get(ctx, l.Caller, l.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get, node)
	if err != nil {
		return nil, fmt.Errorf("reading the Lease of node %s: %w", node, err)
	}
	return lease, nil
}

// Pods returns the pods that are bound to a node.
func (l Live) Pods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	pods, _, err := l.listPods(ctx, node)
	return pods, err
}

// listNodes goes page by page, so that neither the time-out nor the memory
// needed grows with the cluster.
func (l Live) listNodes(ctx context.Context) (nodes []*corev1.Node, resourceVersion string, err error) {
	options := metav1.ListOptions{Limit: 250}
	for {
		page, err := apicall.List(ctx, l.Caller, l.Client.CoreV1().Nodes().List, options)
		if err != nil {
			return nil, "", fmt.Errorf("listing nodes: %w", err)
		}
		for _, node := range page.Items {
			nodes = append(nodes, trimNode(&node))
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nodes, page.ResourceVersion, nil
		}
	}
}

func (l Live) listPods(ctx context.Context, node string) (pods []*corev1.Pod, resourceVersion string, err error) {
	list, err := apicall.List(ctx, l.Caller, l.Client.CoreV1().Pods(metav1.NamespaceAll).List, OnNode(node))
	if err != nil {
		return nil, "", fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	for i := range list.Items {
		pods = append(pods, trimPod(&list.Items[i]))
	}
	// The fake client of upstream's dry run ignores field selectors.
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node }), list.ResourceVersion, nil
}

// OnNode selects the pods that are bound to a node.
func OnNode(node string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()}
}

func trimNode(node *corev1.Node) *corev1.Node {
	node.ManagedFields, node.Status.Images = nil, nil
	return node
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	pod.ManagedFields = nil
	return pod
}
