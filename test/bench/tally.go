package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"lifeboat.dev/lifeboat/test/cluster"
)

// tally counts the pods to which something has happened, each once.
type tally struct {
	mu          sync.Mutex
	pods        map[cache.ObjectName]time.Time
	first, last time.Time
}

func newTally() *tally { return &tally{pods: map[cache.ObjectName]time.Time{}} }

// counting returns a handler that counts the pods which come to match.
func (t *tally) counting(matches func(*corev1.Pod) bool) cache.ResourceEventHandler {
	return onMatch(matches, func(pod *corev1.Pod) { t.add(cache.MetaObjectToName(pod)) })
}

// countingRemovals returns a handler that counts the pods which go.
func (t *tally) countingRemovals() cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			t.add(name)
		}
	}}
}

func (t *tally) add(pod cache.ObjectName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last = time.Now(); t.first.IsZero() {
		t.first = t.last
	}
	t.pods[pod] = t.last
}

// when returns the time at which a pod was counted, if it was.
func (t *tally) when(pod *corev1.Pod) (time.Time, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at, counted := t.pods[cache.MetaObjectToName(pod)]
	return at, counted
}

func (t *tally) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.pods)
}

// span returns when the first and the latest pod were counted.
func (t *tally) span() (first, last time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.first, t.last
}

// reaches returns a condition that is true once that many pods have been counted.
func (t *tally) reaches(want int) func(context.Context) (bool, error) {
	return func(context.Context) (bool, error) {
		if got := t.count(); got < want {
			return false, fmt.Errorf("only %d of %d pods", got, want)
		}
		return true, nil
	}
}

// tallyRemovals counts the pods that go from now on.
func tallyRemovals(ctx context.Context, c *cluster.Cluster) (*tally, error) {
	t := newTally()
	return t, watchPods(ctx, c, metav1.NamespaceAll, t.countingRemovals())
}

// tallyEvents counts the pods that have an Event which matches a field selector.
func tallyEvents(ctx context.Context, c *cluster.Cluster, selector string) *tally {
	t := newTally()
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithTweakListOptions(func(options *metav1.ListOptions) {
		options.FieldSelector = "involvedObject.kind=Pod," + selector
	}))
	// Adding a handler fails only on an informer that has stopped.
	_, _ = factory.Core().V1().Events().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		pod := object.(*corev1.Event).InvolvedObject
		t.add(cache.NewObjectName(pod.Namespace, pod.Name))
	}})
	factory.Start(ctx.Done())
	return t
}
