package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// snapshot is one reading of the nodes and of what is on the down ones. Every
// profile is asked about this same reading.
type snapshot struct {
	nodes []*corev1.Node
	// down are by name, and include Ready nodes that still have Lifeboat's taints.
	down []*downNode
}

var _ plan.Source = (*snapshot)(nil)

type downNode struct {
	*corev1.Node
	lease    *coordinationv1.Lease
	leaseErr error
	pods     []*corev1.Pod
	podsErr  error
	// narrowed is why only one namespace's pods could be listed.
	narrowed error
}

// takeSnapshot settles for one namespace's pods if it may not list all. That namespace may be "".
func takeSnapshot(ctx context.Context, c *cluster, fallback string) (*snapshot, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	s := &snapshot{nodes: nodes}
	for _, node := range nodes {
		if verdict.IsDown(node) || hasOurTaints(node) {
			s.down = append(s.down, &downNode{Node: node})
		}
	}
	slices.SortFunc(s.down, func(a, b *downNode) int { return cmp.Compare(a.Name, b.Name) })
	workqueue.ParallelizeUntil(ctx, 16, len(s.down), func(i int) {
		node := s.down[i]
		node.lease, node.leaseErr = c.Lease(ctx, node.Name)
		if !verdict.IsDown(node.Node) {
			return
		}
		if node.pods, node.podsErr = c.Pods(ctx, node.Name); apierrors.IsForbidden(node.podsErr) && fallback != "" {
			node.narrowed = node.podsErr
			node.pods, node.podsErr = c.podsIn(ctx, fallback, plan.OnNode(node.Name))
		}
		slices.SortFunc(node.pods, func(a, b *corev1.Pod) int { return cmp.Compare(qualified(a), qualified(b)) })
	})
	if i := slices.IndexFunc(s.down, func(node *downNode) bool { return node.narrowed != nil }); i >= 0 {
		c.warn("only the pods of namespace %s are counted: %v", fallback, s.down[i].narrowed)
	}
	return s, ctx.Err()
}

func (c *cluster) podsIn(ctx context.Context, namespace string, options metav1.ListOptions) ([]*corev1.Pod, error) {
	list, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().Pods(namespace).List, options)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

// find returns an empty downNode for a node that is not among them.
func (s *snapshot) find(name string) *downNode {
	if i, found := slices.BinarySearchFunc(s.down, name, func(n *downNode, name string) int { return cmp.Compare(n.Name, name) }); found {
		return s.down[i]
	}
	return &downNode{}
}

func (s *snapshot) Nodes(context.Context) ([]*corev1.Node, error) { return s.nodes, nil }

func (s *snapshot) Lease(_ context.Context, node string) (*coordinationv1.Lease, error) {
	return s.find(node).lease, s.find(node).leaseErr
}

func (s *snapshot) Pods(_ context.Context, node string) ([]*corev1.Pod, error) {
	return s.find(node).pods, s.find(node).podsErr
}
