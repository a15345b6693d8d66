package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// mirror keeps a few objects current through a watch.
//
// An informer goes on serving its cache while it cannot reach the API server,
// and waits for ever when it is denied. A mirror forgets all it knows when its
// watch ends, so the next read lists again and returns the failure.
type mirror[T metav1.Object] struct {
	what    string
	caller  apicall.Caller
	options metav1.ListOptions
	list    func(context.Context) (objects []T, resourceVersion string, err error)
	watch   func(context.Context, metav1.ListOptions) (watch.Interface, error)
	trim    func(T) T
	// same, if set, tells which updates are not worth a call of notify.
	same   func(old, updated T) bool
	notify Notifier

	mu      sync.Mutex
	objects map[types.UID]T // nil unless a watch is running
	stop    context.CancelFunc
}

// read returns the objects. If it has to start a watch, that ends with ctx.
func (m *mirror[T]) read(ctx context.Context) ([]T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects == nil {
		if err := m.start(ctx); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Values(m.objects)), nil
}

func (m *mirror[T]) start(ctx context.Context) error {
	objects, resourceVersion, err := m.list(ctx)
	if err != nil {
		return err
	}
	options := m.options
	options.ResourceVersion = resourceVersion
	ctx, stop := context.WithCancel(ctx)
	watcher, err := m.caller.Watch(ctx, func(ctx context.Context) (watch.Interface, error) { return m.watch(ctx, options) })
	if err != nil {
		stop()
		return fmt.Errorf("watching %s: %w", m.what, err)
	}
	m.objects, m.stop = make(map[types.UID]T, len(objects)), stop
	for _, object := range objects {
		m.objects[object.GetUID()] = object
	}
	go m.follow(ctx, watcher)
	return nil
}

func (m *mirror[T]) follow(ctx context.Context, watcher watch.Interface) {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			break // An error, after which the watch has a gap.
		}
		if m.apply(event.Type, m.trim(object)) {
			m.notify.Changed()
		}
	}
	if ctx.Err() == nil {
		defer m.notify.Interrupted()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
	m.objects = nil
}

func (m *mirror[T]) apply(event watch.EventType, object T) (changed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if event == watch.Deleted {
		delete(m.objects, object.GetUID())
		return true
	}
	old, known := m.objects[object.GetUID()]
	m.objects[object.GetUID()] = object
	return !known || m.same == nil || !m.same(old, object)
}

func (m *mirror[T]) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stop != nil {
		m.stop()
	}
}
