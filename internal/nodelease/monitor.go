// Package nodelease finds silent nodes: those that are still Ready, but have
// stopped renewing their Lease.
package nodelease

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const readTimeout = 2 * time.Second

// Nodes is the caller's view of the nodes. Its methods must not block, as the
// monitor calls them under its lock to keep changes in order.
type Nodes interface {
	// IsUp reports whether a node exists and is Ready. Only such a node can turn silent.
	IsUp(node string) bool
	// SetSilent is called when a node turns silent, and when that ends.
	SetSilent(node string, silent bool)
}

// Monitor watches the nodes' Leases until ctx ends, and tells nodes which of
// them have not been renewed for silentAfter.
func Monitor(ctx context.Context, client kubernetes.Interface, silentAfter time.Duration, nodes Nodes) {
	leases, seen := client.CoordinationV1().Leases(corev1.NamespaceNodeLease), newRenewals(silentAfter, nodes)
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return leases.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := leases.Watch(ctx, options)
			if err != nil {
				seen.reset(time.Now()) // The kubelets may not be getting through either.
			}
			return watcher, err
		},
	}
	// This is a bare reflector because an informer would queue, store and dispatch
	// each of the 500 renewals a second that 5,000 nodes make.
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(listWatch, client),
		&coordinationv1.Lease{}, store{seen}, cache.ReflectorOptions{Name: "node leases"})
	go reflector.RunWithContext(ctx)

	for {
		overdue, next, tooMany := seen.overdue(time.Now())
		if tooMany || !confirm(ctx, leases, seen, overdue) {
			klog.FromContext(ctx).Info("The watch of the nodes' Leases may be behind, so no node counts as silent for now")
			seen.reset(time.Now())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
		}
	}
}

// confirm reads each overdue Lease live, because a stalled watch looks just like
// silence. It returns false if a read fails or shows that the watch is behind.
func confirm(ctx context.Context, leases coordinationclient.LeaseInterface, seen *renewals, overdue []string) bool {
	for _, node := range overdue {
		reading, cancel := context.WithTimeout(ctx, readTimeout)
		lease, err := leases.Get(reading, node, metav1.GetOptions{})
		cancel()
		if err != nil {
			return false
		}
		switch silent, behind := seen.confirm(lease, time.Now()); {
		case behind:
			return false
		case silent:
			klog.FromContext(ctx).Info("A node has gone silent", "node", node)
		}
	}
	return true
}

// store passes what a reflector receives to the renewals, and keeps no Lease.
type store struct{ *renewals }

func (s store) Add(object any) error { return s.Update(object) }
func (s store) Resync() error        { return nil }

func (s store) Update(object any) error {
	s.observe(object.(*coordinationv1.Lease), time.Now())
	return nil
}

func (s store) Delete(object any) error {
	s.deleteFunc(func(node string) bool { return node == object.(*coordinationv1.Lease).Name })
	return nil
}

func (s store) Replace(objects []any, _ string) error {
	listed := make(map[string]bool, len(objects))
	for _, object := range objects {
		lease := object.(*coordinationv1.Lease)
		listed[lease.Name] = true
		s.observe(lease, time.Now())
	}
	s.deleteFunc(func(node string) bool { return !listed[node] })
	return nil
}
