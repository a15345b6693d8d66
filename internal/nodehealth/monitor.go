package nodehealth

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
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

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/text"
)

const readTimeout, listTimeout = 2 * time.Second, time.Minute

// Nodes is the caller's view of the nodes. Its methods must not block, as the
// monitor calls them under its lock to keep changes in order.
type Nodes interface {
	// IsUp reports whether a node exists and is Ready. Only such a node can turn silent.
	IsUp(node string) bool
	// SetSilent is called when a node turns silent, and when that ends.
	SetSilent(node string, silent bool)
}

// Monitor watches the nodes' Leases, and tells which of them have not been renewed for silentAfter.
type Monitor struct {
	client kubernetes.Interface
	leases coordinationclient.LeaseInterface
	*renewals
	// failure is nil unless the last attempt to list or watch the Leases has failed.
	failure atomic.Pointer[Failure]
}

// Failure is why the Leases cannot be watched, and since when.
type Failure struct {
	Err   error
	Since time.Time
}

// NewMonitor returns a Monitor that reports to nodes.
func NewMonitor(client kubernetes.Interface, silentAfter time.Duration, nodes Nodes) *Monitor {
	return &Monitor{client: client, leases: client.CoordinationV1().Leases(corev1.NamespaceNodeLease), renewals: newRenewals(silentAfter, nodes)}
}

// Run returns when ctx ends. It replaces the watch whenever that may have stalled.
func (m *Monitor) Run(ctx context.Context) {
	for ctx.Err() == nil {
		watching, stop := context.WithCancel(ctx)
		var reflector sync.WaitGroup
		reflector.Go(func() { m.newReflector().RunWithContext(watching) })
		select {
		case <-m.Listed():
			m.findSilent(ctx)
		case <-time.After(listTimeout): // No Lease is known yet that could show the watch to be behind.
		case <-ctx.Done():
		}
		stop()
		reflector.Wait()
	}
}

// newReflector returns a bare reflector, because an informer would queue, store and
// dispatch each of the 500 renewals a second that 5,000 nodes make.
func (m *Monitor) newReflector() *cache.Reflector {
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := m.leases.List(ctx, options)
			if err != nil {
				m.recordAttempt(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := m.leases.Watch(ctx, options)
			m.recordAttempt(err)
			if err != nil {
				m.reset(time.Now()) // The kubelets may not be getting through either.
			}
			return watcher, err
		},
	}
	return cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(listWatch, m.client),
		&coordinationv1.Lease{}, store{m.renewals}, cache.ReflectorOptions{Name: "node leases"})
}

// recordAttempt takes the result of opening the watch, or a failure of the list before it.
func (m *Monitor) recordAttempt(err error) {
	if err == nil {
		m.failure.Store(nil)
		return
	}
	failure := &Failure{Err: fmt.Errorf("watching the nodes' Leases, without which no node is found silent: %w", err), Since: time.Now()}
	if last := m.failure.Load(); last != nil {
		failure.Since = last.Since
	}
	m.failure.Store(failure)
}

// findSilent returns when ctx ends, or when the watch may be behind.
func (m *Monitor) findSilent(ctx context.Context) {
	logger := klog.FromContext(ctx)
	for {
		overdue, next, tooMany := m.overdue(time.Now())
		if tooMany && len(overdue) > 0 {
			overdue = []string{overdue[rand.IntN(len(overdue))]} // One tells a stalled watch from a mass failure.
		}
		for _, node := range overdue {
			if err := m.check(ctx, node, !tooMany); err != nil {
				logger.Info("The watch of the nodes' Leases may be behind, so no node counts as silent for now", "why", text.Clean(err.Error()))
				m.reset(time.Now())
				return
			}
		}
		if tooMany {
			logger.Info("Most nodes have stopped renewing their Leases, so none counts as silent")
			m.reset(time.Now())
		}
		if !apicall.Sleep(ctx, time.Until(next)) {
			return
		}
	}
}

// check reads an overdue Lease live, because a stalled watch looks just like silence.
func (m *Monitor) check(ctx context.Context, node string, mayTurnSilent bool) error {
	reading, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	lease, err := m.leases.Get(reading, node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	switch silent, behind := m.confirm(lease, mayTurnSilent, time.Now()); {
	case behind:
		return fmt.Errorf("it has not shown the last renewal of node %s", node)
	case silent:
		klog.FromContext(ctx).Info("A node's Lease has gone silent", "node", node)
	}
	return nil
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
	s.markListed()
	return nil
}
