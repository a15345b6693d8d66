package terminatingquota

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const probeTimeout = 2 * time.Second

// listener finds silent nodes. A watch that has stalled looks just like silence,
// so it reads a Lease live before it believes that.
type listener struct {
	books  *books
	leases coordinationclient.LeaseInterface
}

func (l listener) run(ctx context.Context) {
	// A bare reflector: an informer would queue, store and dispatch each of the
	// 500 renewals a second that 5,000 nodes make, to keep one time from each.
	reflector := cache.NewReflectorWithOptions(l.listWatch(), &coordinationv1.Lease{}, leaseStore{l.books}, cache.ReflectorOptions{Name: Name + " leases"})
	go reflector.RunWithContext(ctx)
	for {
		next := l.check(ctx)
		select {
		case <-ctx.Done():
			return
		case <-l.books.clock.After(next.Sub(l.books.clock.Now())):
		}
	}
}

func (l listener) listWatch() *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return l.leases.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := l.leases.Watch(ctx, options)
			if err != nil {
				l.books.doubtSilence() // The kubelets may not be getting through either.
			}
			return watcher, err
		},
	}
}

// check returns when to check again.
func (l listener) check(ctx context.Context) time.Time {
	logger := klog.FromContext(ctx)
	suspects, next, doubt := l.books.suspects()
	for i := 0; i < len(suspects) && !doubt; i++ {
		probing, cancel := context.WithTimeout(ctx, probeTimeout)
		lease, err := l.leases.Get(probing, suspects[i], metav1.GetOptions{})
		cancel()
		if doubt = err != nil; !doubt {
			var silent bool
			if silent, doubt = l.books.confirmSilence(lease); silent {
				logger.Info("A node has gone silent", "node", lease.Name)
			}
		}
	}
	if doubt {
		logger.Info("The view of the nodes' Leases is in doubt, so no node counts as silent for now")
		l.books.doubtSilence()
	}
	return next
}

// leaseStore hands what a reflector receives straight to the books.
type leaseStore struct{ books *books }

func (s leaseStore) Add(object any) error { return s.Update(object) }
func (s leaseStore) Resync() error        { return nil }
func (s leaseStore) Update(object any) error {
	s.books.hear(object.(*coordinationv1.Lease))
	return nil
}

func (s leaseStore) Delete(object any) error {
	name := object.(*coordinationv1.Lease).Name
	s.books.dropLeases(func(node string) bool { return node == name })
	return nil
}

func (s leaseStore) Replace(objects []any, _ string) error {
	listed := make(map[string]bool, len(objects))
	for _, object := range objects {
		lease := object.(*coordinationv1.Lease)
		listed[lease.Name] = true
		s.books.hear(lease)
	}
	s.books.dropLeases(func(node string) bool { return !listed[node] })
	return nil
}

func (b *books) hear(lease *coordinationv1.Lease) {
	b.lock()
	defer b.unlock()
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if b.silence.hear(lease.Name, renewTime(lease), duration, b.clock.Now()) {
		b.ledger.SetSilent(lease.Name, false)
	}
}

func (b *books) dropLeases(drop func(node string) bool) {
	b.lock()
	defer b.unlock()
	for node := range b.silence.nodes {
		if drop(node) {
			delete(b.silence.nodes, node)
			b.ledger.SetSilent(node, false)
		}
	}
}

func (b *books) suspects() (nodes []string, next time.Time, doubt bool) {
	b.lock()
	defer b.unlock()
	return b.silence.suspects(b.clock.Now(), b.ledger.IsUp)
}

func (b *books) confirmSilence(lease *coordinationv1.Lease) (silent, behind bool) {
	b.lock()
	defer b.unlock()
	if silent, behind = b.silence.confirm(lease.Name, renewTime(lease), b.clock.Now()); silent {
		b.ledger.SetSilent(lease.Name, true)
	}
	return silent, behind
}

func (b *books) doubtSilence() {
	b.lock()
	defer b.unlock()
	for _, node := range b.silence.restart(b.clock.Now()) {
		b.ledger.SetSilent(node, false)
	}
}

func renewTime(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}
