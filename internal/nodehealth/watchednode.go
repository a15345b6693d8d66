package nodehealth

import (
	"context"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// deletedFor is how long a deleted Node is still probed. Kubernetes removes its pods within a minute.
	deletedFor = 90 * time.Second
	// A machine is asked only every slowProbePeriod once it has not answered
	// for slowAfter beyond the longest timer, as nothing waits for its answer then.
	slowProbePeriod = 15 * time.Second
	slowAfter       = 30 * time.Second
)

// watchedNode is a node that a Watcher probes. One that gets another UID or address is a new one.
type watchedNode struct {
	watcher   *Watcher
	name      string
	endpoints []netip.AddrPort
	stop      context.CancelFunc

	ready corev1.ConditionStatus
	// standIn takes the Node's place once that has been deleted, at deletedAt.
	standIn   *corev1.Node
	deletedAt time.Time
	machine   Machine
	// renewals counts those that were seen while the machine did not answer, and renewedAt is the last.
	renewals  int
	renewedAt time.Time
}

// watchNodes keeps a watchedNode for each selected node, until ctx ends.
func (w *Watcher) watchNodes(ctx context.Context) {
	nodes, logger := w.options.Client.CoreV1().Nodes(), klog.FromContext(ctx)
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return nodes.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return nodes.Watch(ctx, options)
		},
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger: &logger, ListerWatcher: cache.ToListWatcherWithWatchListSemantics(listWatch, w.options.Client), ObjectType: &corev1.Node{},
		Transform: func(object any) (any, error) { return trim(object.(*corev1.Node)), nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { w.setNode(object.(*corev1.Node)) },
			UpdateFunc: func(_, object any) { w.setNode(object.(*corev1.Node)) },
			DeleteFunc: func(object any) {
				name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // It fails only for what is no object.
				w.deleteNode(name)
			},
		},
	})
	go informer.RunWithContext(ctx)
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced, func() bool { return w.listedAt.Load() != nil }) {
		logger.Info("Probing the nodes' machines")
	}
}

// trim keeps what the probe and a stand-in need.
func trim(node *corev1.Node) *corev1.Node {
	trimmed := standIn(metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels})
	if reason, held := node.Annotations[verdict.HoldAnnotation]; held {
		trimmed.Annotations = map[string]string{verdict.HoldAnnotation: reason}
	}
	trimmed.Status.Conditions[0].Status, _ = verdict.Readiness(node)
	trimmed.Status.Addresses, trimmed.Status.DaemonEndpoints = node.Status.Addresses, node.Status.DaemonEndpoints
	return trimmed
}

// standIn returns a node that is Ready and has no taints, so that only the rules for a silent node apply to its pods.
func standIn(meta metav1.ObjectMeta) *corev1.Node {
	return &corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
}

func (w *Watcher) setNode(node *corev1.Node) {
	endpoints, selected := kubeletEndpoints(node), w.options.Selects(node)
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.nodes[node.Name]
	if n != nil && (!selected || n.standIn.UID != node.UID || !slices.Equal(n.endpoints, endpoints)) {
		w.forget(n)
		n = nil
	}
	if !selected {
		return
	}
	if n == nil {
		ctx, stop := context.WithCancel(w.ctx)
		n = &watchedNode{watcher: w, name: node.Name, endpoints: endpoints, stop: stop}
		w.nodes[node.Name] = n
		if len(endpoints) > 0 {
			n.machine.State = NotAskedYet
			go w.prober.run(ctx, endpoints, n)
		}
	}
	n.ready, _ = verdict.Readiness(node)
	n.standIn = standIn(node.ObjectMeta)
}

// deleteNode goes on probing for a while, as the probe may not have noticed yet that the machine is gone.
func (w *Watcher) deleteNode(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.nodes[name]
	switch {
	case n == nil:
	case n.ready == corev1.ConditionUnknown || n.machine.State != Answers && n.machine.State != StoppedAnswering:
		w.forget(n)
	default:
		n.deletedAt = time.Now()
		w.notify(name)
		time.AfterFunc(deletedFor, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.forget(n)
		})
	}
}

// forget is called under the lock.
func (w *Watcher) forget(n *watchedNode) {
	n.stop()
	if w.nodes[n.name] == n {
		delete(w.nodes, n.name)
		w.notify(n.name)
	}
}

func (n *watchedNode) isDue() bool {
	w, now := n.watcher, time.Now()
	last, _ := w.monitor.lastRenewal(n.name)
	w.mu.Lock()
	defer w.mu.Unlock()
	m := n.machine
	if m.State != Unreachable && m.withRenewal(last.heardAt).State == Unreachable && !last.heardAt.Equal(n.renewedAt) {
		n.renewals, n.renewedAt = n.renewals+1, last.heardAt
		return true // The machine is back, or out of reach.
	}
	slow := m.Unanswered.Length() > w.timers[len(w.timers)-1]+slowAfter
	mayBeBack := m.State != Unreachable && now.Sub(n.renewedAt) < slowProbePeriod
	return !slow || mayBeBack || now.Sub(m.Unanswered.Until) >= slowProbePeriod
}

func (n *watchedNode) answered() {
	w, now := n.watcher, time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	before := n.machine
	n.machine, n.renewals = before.answered(now), 0
	if before.State == Answers || before.State == NotAskedYet {
		return
	}
	w.notify(n.name)
	if before.State == StoppedAnswering && n.deletedAt.IsZero() {
		outage := now.Sub(before.Unanswered.From)
		outageLength.Observe(outage.Seconds())
		klog.FromContext(w.ctx).Info("A node's machine answers again", "node", n.name, "outage", outage.Round(time.Second))
	}
}

func (n *watchedNode) missed(period Period) {
	w := n.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	before := n.machine
	n.machine = before.missed(period)
	// One renewal keeps a node from being silent, but is not worth a warning. It may have been
	// slow to land, or its kubelet may be back from an outage a moment before the probe gets through.
	if n.renewals > 1 {
		n.machine.State = Unreachable
	}
	passed := func(timer time.Duration) bool {
		return before.Unanswered.Length() < timer && n.machine.Unanswered.Length() >= timer
	}
	if n.machine.State != before.State || slices.ContainsFunc(w.timers, passed) {
		w.notify(n.name)
	}
	if before.State == Answers {
		klog.FromContext(w.ctx).Info("A node's machine has stopped answering", "node", n.name)
	}
}
