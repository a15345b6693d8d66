package quota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/internal/quota/status"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Scheduler is what a Cache needs from the scheduler that it runs in.
type Scheduler struct {
	// PluginName is quoted in each quota's status.
	PluginName string
	// Enforcing returns the names of the profiles that run the plugin. It is called once the informers have synced.
	Enforcing func() []string
	Clients   Clients
	// Informers are the scheduler's own, and the scheduler starts them.
	Informers coreinformers.Interface
	// PodGroups is nil unless gang scheduling is on.
	PodGroups cache.SharedIndexInformer
	// Activate puts pods back into the scheduling queue.
	Activate func(klog.Logger, map[string]*corev1.Pod)
	// AwaitLeadership returns once this replica leads, or the scheduler stops.
	AwaitLeadership func()
}

// Start keeps the cache current and requeues waiting pods until ctx ends. On the
// leader it also writes the status of quotas and of waiting pods, and serves metrics.
// The channel that it returns is closed once the cache has every pod, node and quota.
func (c *Cache) Start(ctx context.Context, scheduler Scheduler) (<-chan struct{}, error) {
	clients := scheduler.Clients
	// An informer on a missing or forbidden resource would wait for ever, with no error.
	if _, err := apicall.List(ctx, apicall.Caller{}, clients.Quotas.List, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, quotaclient.Explain(err)
	}
	handlers, err := c.addHandlers(ctx, scheduler)
	if err != nil {
		return nil, err
	}
	synced := make(chan struct{})
	go func() {
		if !cache.WaitFor(ctx, "", handlers...) {
			return
		}
		c.startReserving()
		close(synced)
		enforcement := status.Enforcement{Plugin: scheduler.PluginName, Profiles: scheduler.Enforcing()}
		quotas := status.NewQuotaWriter(c, c.clock, clients.Reads, clients.Quotas, enforcement)
		conditions := status.NewConditionWriter(c, c.clock, scheduler.Informers.Pods().Lister(), clients.Conditions, clients.Events)
		go c.requeue(ctx, scheduler.Activate, func(namespace string) {
			quotas.Enqueue(namespace)
			conditions.Enqueue(namespace)
		})
		scheduler.AwaitLeadership()
		c.startLeading()
		status.RegisterMetrics(ctx, c)
		go conditions.Run(ctx)
		quotas.Run(ctx)
	}()
	return synced, nil
}

func (c *Cache) startReserving() {
	c.lock()
	defer c.unlock()
	c.ledger.StartReserving()
}

func (c *Cache) startLeading() {
	c.lock()
	defer c.unlock()
	c.ledger.StartLeading()
}

// addHandlers adds the cache's handlers to the informers. What it returns tells
// whether the handlers, and not just the informers, have seen every object.
func (c *Cache) addHandlers(ctx context.Context, scheduler Scheduler) ([]cache.DoneChecker, error) {
	client := scheduler.Clients.Quotas
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
	quotas := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(listWatch, client), &v1alpha1.SchedulingQuota{}, 0, nil)

	onPod, onNode, onQuota := c.handlers()
	handlers := map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		scheduler.Informers.Pods().Informer():  onPod,
		scheduler.Informers.Nodes().Informer(): onNode,
		quotas:                                 onQuota,
	}
	if scheduler.PodGroups != nil {
		handlers[scheduler.PodGroups] = handlerFor(locked(c, c.ledger.SetPodGroup), locked(c, c.ledger.RemovePodGroup))
	}
	var synced []cache.DoneChecker
	for informer, handler := range handlers {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSyncedChecker())
	}
	go quotas.RunWithContext(ctx)
	return synced, nil
}
