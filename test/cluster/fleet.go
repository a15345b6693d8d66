package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	podWorkers = 8
	nodeIndex  = "node"
)

// podKey names a pod as one kubelet sees it. The node is part of the key,
// because a cut-off node may still run a pod whose name has moved on.
type podKey struct {
	node string
	types.NamespacedName
}

func keyOf(pod *corev1.Pod) podKey {
	return podKey{pod.Spec.NodeName, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}}
}

// fleet is what all kubelets share, so that a node costs one goroutine: the
// informers, and the workers that run pods.
type fleet struct {
	pods     corelisters.PodLister
	podIndex cache.Indexer
	nodes    corelisters.NodeLister
	queue    workqueue.TypedRateLimitingInterface[podKey]

	mu       sync.RWMutex
	kubelets map[string]*Kubelet
}

func startFleet(ctx context.Context, c *Cluster) (*fleet, error) {
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	pods := factory.Core().V1().Pods()
	f := &fleet{
		pods:     pods.Lister(),
		podIndex: pods.Informer().GetIndexer(),
		nodes:    factory.Core().V1().Nodes().Lister(),
		queue:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[podKey](10*time.Millisecond, 500*time.Millisecond)),
		kubelets: map[string]*Kubelet{},
	}
	context.AfterFunc(c.lifetime, f.queue.ShutDown)
	if err := errors.Join(f.watch(pods.Informer()), c.attachVolumes(factory)); err != nil {
		return nil, err
	}
	factory.Start(c.lifetime.Done())
	for range podWorkers {
		go f.work(c.lifetime)
	}
	factory.WaitForCacheSync(ctx.Done())
	return f, ctx.Err()
}

func (f *fleet) watch(pods cache.SharedIndexInformer) error {
	indexErr := pods.AddIndexers(cache.Indexers{nodeIndex: func(object any) ([]string, error) {
		return []string{object.(*corev1.Pod).Spec.NodeName}, nil
	}})
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: f.enqueue,
		// After a relist, the two may be different pods of one name.
		UpdateFunc: func(before, after any) { f.enqueue(before); f.enqueue(after) },
		DeleteFunc: f.enqueue,
	})
	return errors.Join(indexErr, err)
}

func (f *fleet) enqueue(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if pod, ok := object.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
		f.queue.Add(keyOf(pod))
	}
}

func (f *fleet) enqueueNode(name string) {
	pods, _ := f.podIndex.ByIndex(nodeIndex, name) // It fails only for an unknown index.
	for _, pod := range pods {
		f.enqueue(pod)
	}
}

func (f *fleet) work(ctx context.Context) {
	for {
		key, shutDown := f.queue.Get()
		if shutDown {
			return
		}
		if kubelet := f.kubelet(key.node); kubelet != nil && kubelet.syncPod(ctx, key) != nil {
			f.queue.AddRateLimited(key)
		} else {
			f.queue.Forget(key)
		}
		f.queue.Done(key)
	}
}

// pod returns the cached pod, or nil if that node has none of that name.
func (f *fleet) pod(key podKey) *corev1.Pod {
	pod, err := f.pods.Pods(key.Namespace).Get(key.Name)
	if err != nil || pod.Spec.NodeName != key.node {
		return nil
	}
	return pod
}

func (f *fleet) kubelet(name string) *Kubelet {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.kubelets[name]
}

func (f *fleet) add(kubelet *Kubelet) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kubelets[kubelet.Name] = kubelet
}

func (f *fleet) remove(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.kubelets, name)
}
