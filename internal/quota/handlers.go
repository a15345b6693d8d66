package quota

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// handlers returns the event handlers that keep the cache current.
func (c *Cache) handlers() (pods, nodes, quotas cache.ResourceEventHandler) {
	setNode := func(node *corev1.Node) {
		c.ledger.SetNode(node.Name, verdict.IsDown(node))
		c.ledger.SetSilentTaint(node.Name, verdict.HasSilentTaint(node))
	}
	removeNode := func(node *corev1.Node) { c.ledger.RemoveNode(node.Name) }
	return handlerFor(locked(c, c.setPod), locked(c, c.removePod)),
		handlerFor(locked(c, setNode), locked(c, removeNode)),
		handlerFor(locked(c, c.ledger.SetQuota), locked(c, c.ledger.RemoveQuota))
}

func (c *Cache) setPod(pod *corev1.Pod) {
	c.ledger.SetPod(pod)
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		c.drop(pod)
	} else {
		c.waiting.Update(pod)
	}
}

func (c *Cache) removePod(pod *corev1.Pod) {
	c.ledger.RemovePod(pod)
	c.waiting.Remove(pod)
}

// Drop records that a pod will never be scheduled, so it does not wait, and no room is kept for it.
func (c *Cache) Drop(pod *corev1.Pod) {
	c.lock()
	defer c.unlock()
	c.drop(pod)
}

func (c *Cache) drop(pod *corev1.Pod) {
	c.waiting.Remove(pod)
	c.ledger.EndNomination(pod)
	c.ledger.EndWithdrawal(pod)
}

// IsUp reports whether a node exists and is not down.
func (c *Cache) IsUp(node string) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.IsUp(node)
}

// SetSilent records whether a node is silent.
func (c *Cache) SetSilent(node string, silent bool) {
	c.lock()
	defer c.unlock()
	c.ledger.SetSilent(node, silent)
}

// locked returns a function that calls change under the cache's lock.
func locked[T metav1.Object](c *Cache, change func(T)) func(T) {
	return func(object T) {
		c.lock()
		defer c.unlock()
		change(object)
	}
}

// handlerFor adapts set and remove to an informer's events, tombstones included.
// After a relist, one update can stand for a pod's deletion and another's creation.
func handlerFor[T metav1.Object](set, remove func(T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { set(object.(T)) },
		UpdateFunc: func(oldObject, newObject any) {
			old, updated := oldObject.(T), newObject.(T)
			// The new pod is set before the old one is removed, so that no room appears in between.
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
