package terminatingquota

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

const (
	// requeuePace lets a burst of changes be looked at together.
	requeuePace = 20 * time.Millisecond
	// requeueIdle is the longest sleep. Deadlines that turn up meanwhile cut it short.
	requeueIdle = time.Minute
)

// requeuer wakes waiting pods when there is room for them.
type requeuer struct {
	books     *books
	pods      corelisters.PodLister
	activator fwk.PodActivator
	// changed is told of each namespace whose sums may have changed.
	changed func(namespace string)
}

func (r requeuer) run(ctx context.Context) {
	clock := r.books.clock
	for ctx.Err() == nil {
		idle := clock.NewTimer(r.step(klog.FromContext(ctx)))
		select {
		case <-ctx.Done():
		case <-idle.C():
		case <-r.books.attention:
		}
		idle.Stop()
	}
}

// step returns how long it is until time alone may make room.
func (r requeuer) step(logger klog.Logger) time.Duration {
	namespaces, fitting, deadline := r.books.review()
	for _, namespace := range namespaces {
		r.changed(namespace)
	}
	wake := map[string]*corev1.Pod{}
	for _, pod := range fitting {
		// A pod that was deleted during its last cycle was seated after its delete event.
		if current, err := r.pods.Pods(pod.Namespace).Get(pod.Name); err != nil || current.UID != pod.UID || current.DeletionTimestamp != nil || current.Spec.NodeName != "" {
			r.books.dismiss(pod)
			continue
		}
		wake[string(pod.UID)] = pod
	}
	if len(wake) > 0 {
		r.activator.Activate(logger, wake)
	}
	r.books.clock.Sleep(requeuePace)
	if deadline.IsZero() {
		return requeueIdle
	}
	return deadline.Sub(r.books.clock.Now())
}

// review returns the namespaces that have changed, and only as many of their
// waiting pods as fit together. Whatever becomes of those is another change, so
// the rest get their turn.
func (b *books) review() (namespaces []string, fitting []*corev1.Pod, nextDeadline time.Time) {
	b.lock()
	defer b.unlock()
	namespaces = sets.List(b.waiting.changed.Insert(b.ledger.Changed()...))
	clear(b.waiting.changed)
	for _, namespace := range namespaces {
		if requests := b.waiting.inOrder(namespace); len(requests) > 0 {
			for _, request := range b.ledger.Admissible(namespace, requests) {
				fitting = append(fitting, request.Pod)
			}
		}
	}
	return namespaces, fitting, b.ledger.NextDeadline()
}

func (b *books) dismiss(pod *corev1.Pod) {
	b.lock()
	defer b.unlock()
	b.waiting.dismiss(pod)
}
