package plan

import (
	"context"
	"fmt"
	"maps"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Notifier learns when another survey is worth while. It must not block.
type Notifier interface {
	// Changed is called when an object has changed.
	Changed()
	// Interrupted is called when a watch has ended by itself.
	Interrupted()
}

// Watched is a Source that watches the nodes, and the Lease and pods of those
// nodes alone that it has been asked about. A watch ends with the context of the
// call that started it.
type Watched struct {
	live   Live
	notify Notifier
	nodes  *mirror[*corev1.Node]

	mu     sync.Mutex
	byNode map[string]*nodeMirrors
}

var _ Source = (*Watched)(nil)

type nodeMirrors struct {
	lease *mirror[*coordinationv1.Lease]
	pods  *mirror[*corev1.Pod]
	asked bool
}

// NewWatched returns a Source that watches nothing yet.
func NewWatched(live Live, notify Notifier) *Watched {
	return &Watched{
		live:   live,
		notify: notify,
		byNode: map[string]*nodeMirrors{},
		nodes: &mirror[*corev1.Node]{
			what: "nodes", caller: live.Caller, notify: notify,
			list: live.listNodes, watch: live.Client.CoreV1().Nodes().Watch, trim: trimNode, same: sameNode,
		},
	}
}

// Nodes returns all nodes.
func (w *Watched) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	return w.nodes.read(ctx)
}

// Lease returns a node's Lease, or nil if it has none.
func (w *Watched) Lease(ctx context.Context, node string) (*coordinationv1.Lease, error) {
	leases, err := w.mirrors(node).lease.read(ctx)
	if len(leases) == 0 {
		return nil, err
	}
	return leases[0], nil
}

// Pods returns the pods that are bound to a node.
func (w *Watched) Pods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	return w.mirrors(node).pods.read(ctx)
}

// Sweep ends the watches for nodes that nobody has asked about since the last sweep.
func (w *Watched) Sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for node, m := range w.byNode {
		if !m.asked {
			m.lease.close()
			m.pods.close()
			delete(w.byNode, node)
		}
		m.asked = false
	}
}

func (w *Watched) mirrors(node string) *nodeMirrors {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.byNode[node]
	if m == nil {
		m = &nodeMirrors{lease: w.leaseMirror(node), pods: w.podMirror(node)}
		w.byNode[node] = m
	}
	m.asked = true
	return m
}

func (w *Watched) podMirror(node string) *mirror[*corev1.Pod] {
	return &mirror[*corev1.Pod]{
		what: "the pods of node " + node, caller: w.live.Caller, notify: w.notify,
		options: OnNode(node), watch: w.live.Client.CoreV1().Pods(metav1.NamespaceAll).Watch, trim: trimPod,
		list: func(ctx context.Context) ([]*corev1.Pod, string, error) { return w.live.listPods(ctx, node) },
	}
}

func (w *Watched) leaseMirror(node string) *mirror[*coordinationv1.Lease] {
	client := w.live.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, node).String()}
	return &mirror[*coordinationv1.Lease]{
		what: "the Lease of node " + node, caller: w.live.Caller, notify: w.notify,
		options: options, watch: client.Watch,
		trim: func(lease *coordinationv1.Lease) *coordinationv1.Lease { return lease },
		list: func(ctx context.Context) ([]*coordinationv1.Lease, string, error) {
			list, err := apicall.List(ctx, w.live.Caller, client.List, options)
			switch {
			case err != nil:
				return nil, "", fmt.Errorf("reading the Lease of node %s: %w", node, err)
			case len(list.Items) == 0:
				return nil, list.ResourceVersion, nil
			}
			return []*coordinationv1.Lease{&list.Items[0]}, list.ResourceVersion, nil
		},
	}
}

// sameNode passes over the status reports that healthy kubelets send all the time.
func sameNode(old, updated *corev1.Node) bool {
	wasReady, wasSince := verdict.Readiness(old)
	isReady, isSince := verdict.Readiness(updated)
	return wasReady == isReady && wasSince.Equal(isSince) &&
		maps.Equal(old.Labels, updated.Labels) && maps.Equal(old.Annotations, updated.Annotations) &&
		equality.Semantic.DeepEqual(old.Spec.Taints, updated.Spec.Taints)
}
