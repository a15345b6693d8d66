package quota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Scheduler is what a Cache needs from the scheduler that it runs in.
type Scheduler struct {
	// PluginName is quoted in each quota's status.
	PluginName string
	Client     kubernetes.Interface
	Quotas     *quotaclient.Client
	// Informers are the scheduler's own, and the scheduler starts them.
	Informers coreinformers.Interface
	// Activate puts pods back into the scheduling queue.
	Activate func(klog.Logger, map[string]*corev1.Pod)
	// AwaitLeadership returns once this replica leads, or the scheduler stops.
	AwaitLeadership func()
}

// Start keeps the cache current and requeues waiting pods until ctx ends. On the
// leader it also writes status and serves metrics. The channel that it returns is
// closed once the cache has every pod, node and quota.
func (c *Cache) Start(ctx context.Context, scheduler Scheduler) (<-chan struct{}, error) {
	// An informer on a missing or forbidden resource would wait for ever, with no error.
	if _, err := apicall.List(ctx, apicall.Caller{}, scheduler.Quotas.In(metav1.NamespaceAll).List, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, quotaclient.Explain(err)
	}
	handlers, err := c.follow(ctx, scheduler.Informers, scheduler.Quotas)
	if err != nil {
		return nil, err
	}
	synced := make(chan struct{})
	go func() {
		if !cache.WaitForCacheSync(ctx.Done(), handlers...) {
			return
		}
		close(synced)
		status := newStatusWriter(c, scheduler.Client, scheduler.Quotas, scheduler.PluginName)
		go c.requeue(ctx, scheduler.Activate, status.enqueue)
		scheduler.AwaitLeadership()
		registerMetrics(ctx, c)
		status.run(ctx)
	}()
	return synced, nil
}

// follow adds the cache's handlers to the informers. The functions that it returns
// tell whether the handlers, and not just the informers, have seen every object.
func (c *Cache) follow(ctx context.Context, core coreinformers.Interface, client *quotaclient.Client) ([]cache.InformerSynced, error) {
	all := client.In(metav1.NamespaceAll)
	quotas := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, options)
		},
		WatchFuncWithContext: all.Watch,
	}, &v1alpha1.SchedulingQuota{}, 0, nil)

	onPod, onNode, onQuota := c.handlers()
	var synced []cache.InformerSynced
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		core.Pods().Informer():  onPod,
		core.Nodes().Informer(): onNode,
		quotas:                  onQuota,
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
