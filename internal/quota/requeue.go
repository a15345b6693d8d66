package quota

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/times"
)

const (
	// requeuePace is the pause after a review, so that a burst of changes is reviewed together.
	requeuePace = 20 * time.Millisecond
	// relaxedPace is that pause while no pod is waiting, when changes matter only to status.
	relaxedPace = 200 * time.Millisecond
	// requeueIdle is the longest time between reviews.
	requeueIdle = time.Hour
	// wakeTimeout is how long room is set aside for a pod that was woken. The pod
	// may never come back, as another plugin can refuse it first.
	wakeTimeout = time.Second
)

// requeue wakes waiting pods when there is room for them, until ctx ends. It calls
// changed with each namespace whose sums or waiting pods may have changed.
func (c *Cache) requeue(ctx context.Context, activate func(klog.Logger, map[string]*corev1.Pod), changed func(namespace string)) {
	for ctx.Err() == nil {
		start := c.clock.Now()
		namespaces, fitting, next := c.review()
		took := c.clock.Since(start)
		for _, namespace := range namespaces {
			changed(namespace)
		}
		wake := map[string]*corev1.Pod{}
		for _, pod := range fitting {
			wake[string(pod.UID)] = pod
		}
		if len(wake) > 0 {
			activate(klog.FromContext(ctx), wake)
		}
		// However many pods wait, reviews leave the lock to the scheduler most of the time.
		c.clock.Sleep(max(c.pace(), min(4*took, time.Second)))
		timer := c.clock.NewTimer(next.Sub(c.clock.Now()))
		select {
		case <-ctx.Done():
		case <-timer.C():
		case <-c.dirty:
		}
		timer.Stop()
	}
}

func (c *Cache) pace() time.Duration {
	c.lock()
	defer c.unlock()
	if len(c.waiting.byNamespace) == 0 {
		return relaxedPace
	}
	return requeuePace
}

// review returns the namespaces that have changed, as many of their waiting pods
// as fit together, and when time alone may next make room. Whatever becomes of
// those pods is another change, so the other waiting pods get their turn.
func (c *Cache) review() (namespaces []string, fitting []*corev1.Pod, next time.Time) {
	c.lock()
	defer c.unlock()
	now := c.clock.Now()
	for w, at := range c.waiting.wokenAt {
		if now.Sub(at) >= wakeTimeout {
			c.waiting.delete(w.Pod)
			c.waiting.lapsed[w.Pod.UID] = lapse{pod: w.Pod, at: now}
			quotaWait.Observe(at.Sub(w.since).Seconds())
		}
	}
	for namespace := range c.ledger.changed {
		fitting = append(fitting, c.wake(namespace, now)...)
	}
	namespaces = sets.List(c.ledger.changed.Union(c.waiting.changed))
	clear(c.ledger.changed)
	clear(c.waiting.changed)
	clear(c.waiting.misses)
	next = times.MinNonZero(c.ledger.nextDeadline, now.Add(requeueIdle))
	for _, at := range c.waiting.wokenAt {
		next = times.MinNonZero(next, at.Add(wakeTimeout))
	}
	return namespaces, fitting, next
}

// wake checks a namespace's waiting pods again, and returns those that are to be woken.
func (c *Cache) wake(namespace string, now time.Time) (pods []*corev1.Pod) {
	c.reviewUnplaced(namespace)
	var fitAlone []*Request
	for _, w := range c.waiting.byNamespace[namespace] {
		check := c.ledger.Check
		if w.surplus {
			check = c.ledger.checkBesideUnplaced
		}
		if refusals := check(&w.Request); len(refusals) > 0 {
			w.refusals = refusals
		} else {
			fitAlone = append(fitAlone, &w.Request)
		}
	}
	slices.SortFunc(fitAlone, byPriorityAndAge)
	// While the pods that are woken find no node, ever more are woken, so that one which would is soon reached.
	next := fitAlone[:min(len(fitAlone), 2*c.waiting.misses[namespace])]
	for _, request := range slices.Concat(c.ledger.fitTogether(namespace, fitAlone), next) {
		if w := c.waiting.find(request.Pod); !c.waiting.isWoken(w) {
			c.waiting.wokenAt[w] = now
			pods = append(pods, request.Pod)
		}
	}
	return pods
}
