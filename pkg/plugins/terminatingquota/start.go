package terminatingquota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/nodelease"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// start feeds the books and starts the work beside the scheduling cycle, until ctx ends.
func (p *plugin) start(ctx context.Context, handle fwk.Handle, leading <-chan struct{}) error {
	// Clients of its own, so that the plugin neither waits behind bindings nor holds them up.
	config := rest.AddUserAgent(rest.CopyConfig(handle.KubeConfig()), Name)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	p.client = client
	quotas, err := quotaclient.New(config)
	if err != nil {
		return err
	}
	// An informer on a missing or forbidden resource would wait in silence.
	if _, err := apicall.List(ctx, apicall.Caller{}, quotas.In(metav1.NamespaceAll).List, metav1.ListOptions{Limit: 1}); err != nil {
		return quotaclient.Explain(err)
	}
	synced, err := p.follow(ctx, handle, quotas)
	if err != nil {
		return err
	}
	status := newStatusWriter(p.books, client, quotas)
	if p.silentAfter > 0 {
		go nodelease.Monitor(ctx, client, p.silentAfter, p.books)
	}

	go func() {
		if !cache.WaitForCacheSync(ctx.Done(), synced...) {
			return
		}
		close(p.synced)
		go requeuer{books: p.books, activator: handle, changed: status.enqueue}.run(ctx)
		select {
		case <-ctx.Done():
		case <-leading:
		case <-p.scheduling:
		}
		registerMetrics(ctx, p.books)
		status.run(ctx)
	}()
	return nil
}

// follow returns how to tell that the handlers, and not just the informers, have seen everything.
func (p *plugin) follow(ctx context.Context, handle fwk.Handle, client *quotaclient.Client) ([]cache.InformerSynced, error) {
	all := client.In(metav1.NamespaceAll)
	quotas := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, options)
		},
		WatchFuncWithContext: all.Watch,
	}, &v1alpha1.SchedulingQuota{}, 0, nil)
	core := handle.SharedInformerFactory().Core().V1()

	var synced []cache.InformerSynced
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		core.Pods().Informer():  handlerFor(p.books.setPod, p.books.removePod),
		core.Nodes().Informer(): handlerFor(p.books.setNode, p.books.removeNode),
		quotas:                  handlerFor(p.books.setQuota, p.books.removeQuota),
	} {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSynced)
	}
	go quotas.RunWithContext(ctx)
	return synced, nil
}

// handlerFor unwraps tombstones, and sees through an update that a relist has
// made of one object's deletion and another's creation.
func handlerFor[T metav1.Object](set, remove func(T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { set(object.(T)) },
		UpdateFunc: func(oldObject, newObject any) {
			old, updated := oldObject.(T), newObject.(T)
			// The new one first, so that there is no moment with room for neither.
			set(updated)
			if _, byUID := newObject.(*corev1.Pod); byUID && old.GetUID() != updated.GetUID() {
				remove(old)
			}
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			if deleted, ok := object.(T); ok {
				remove(deleted)
			}
		},
	}
}
