package quota

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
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
	// Enforcing returns the names of the profiles that run the plugin. It is called once the informers have synced.
	Enforcing func() []string
	// Config is for the cache's own clients, which neither wait behind bindings nor delay them.
	Config *rest.Config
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
	client, clientErr := kubernetes.NewForConfig(scheduler.Config)
	quotas, quotasErr := quotaclient.New(scheduler.Config)
	conditions, conditionsErr := newConditionWriter(c, scheduler.Config, scheduler.Informers.Pods().Lister())
	if err := errors.Join(clientErr, quotasErr, conditionsErr); err != nil {
		return nil, err
	}
	// An informer on a missing or forbidden resource would wait for ever, with no error.
	if _, err := apicall.List(ctx, apicall.Caller{}, quotas.In(metav1.NamespaceAll).List, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, quotaclient.Explain(err)
	}
	handlers, err := c.follow(ctx, scheduler, quotas)
	if err != nil {
		return nil, err
	}
	synced := make(chan struct{})
	go func() {
		if !cache.WaitForCacheSync(ctx.Done(), handlers...) {
			return
		}
		c.startReserving()
		close(synced)
		status := newStatusWriter(c, client, quotas, enforcement{plugin: scheduler.PluginName, profiles: scheduler.Enforcing()})
		go c.requeue(ctx, scheduler.Activate, func(namespace string) {
			status.enqueue(namespace)
			conditions.enqueue(namespace)
		})
		scheduler.AwaitLeadership()
		c.lead()
		registerMetrics(ctx, c)
		go conditions.run(ctx)
		status.run(ctx)
	}()
	return synced, nil
}

func (c *Cache) startReserving() {
	c.lock()
	defer c.unlock()
	c.ledger.startReserving()
}

func (c *Cache) lead() {
	c.lock()
	defer c.unlock()
	c.ledger.leading = true
}

// follow adds the cache's handlers to the informers. The functions that it returns
// tell whether the handlers, and not just the informers, have seen every object.
func (c *Cache) follow(ctx context.Context, scheduler Scheduler, client *quotaclient.Client) ([]cache.InformerSynced, error) {
	all := client.In(metav1.NamespaceAll)
	quotas := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, options)
		},
		WatchFuncWithContext: all.Watch,
	}, &v1alpha1.SchedulingQuota{}, 0, nil)

	onPod, onNode, onQuota := c.handlers()
	handlers := map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		scheduler.Informers.Pods().Informer():  onPod,
		scheduler.Informers.Nodes().Informer(): onNode,
		quotas:                                 onQuota,
	}
	if scheduler.PodGroups != nil {
		handlers[scheduler.PodGroups] = handlerFor(locked(c, c.ledger.setPodGroup), locked(c, c.ledger.removePodGroup))
	}
	var synced []cache.InformerSynced
	for informer, handler := range handlers {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSynced)
	}
	go quotas.RunWithContext(ctx)
	return synced, nil
}
