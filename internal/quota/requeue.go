package quota

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
)

const (
	// requeuePace lets a burst of changes be looked at together.
	requeuePace = 20 * time.Millisecond
	// relaxedPace is for when no pod is waiting, and changes matter only to status.
	relaxedPace = 200 * time.Millisecond
	// requeueIdle is the longest sleep. Deadlines that turn up meanwhile cut it short.
	requeueIdle = time.Hour
	// wakeTimeout is how long room is set aside for a pod that was woken. Another
	// plugin may refuse it before this one sees it again.
	wakeTimeout = time.Second
)

// requeuer wakes waiting pods when there is room for them.
type requeuer struct {
	cache    *Cache
	activate func(klog.Logger, map[string]*corev1.Pod)
	// changed is told of each namespace whose sums may have changed.
	changed func(namespace string)
}

func (r requeuer) run(ctx context.Context) {
	clock := r.cache.clock
	for ctx.Err() == nil {
		idle := clock.NewTimer(r.step(klog.FromContext(ctx)))
		select {
		case <-ctx.Done():
		case <-idle.C():
		case <-r.cache.dirty:
		}
		idle.Stop()
	}
}

// step returns how long it is until time alone may make room.
func (r requeuer) step(logger klog.Logger) time.Duration {
	namespaces, fitting, deadline := r.cache.review()
	for _, namespace := range namespaces {
		r.changed(namespace)
	}
	wake := map[string]*corev1.Pod{}
	for _, pod := range fitting {
		wake[string(pod.UID)] = pod
	}
	if len(wake) > 0 {
		r.activate(logger, wake)
	}
	r.cache.clock.Sleep(r.cache.pace())
	if deadline.IsZero() {
		return requeueIdle
	}
	return deadline.Sub(r.cache.clock.Now())
}

func (c *Cache) pace() time.Duration {
	c.lock()
	defer c.unlock()
	if len(c.waiting.byNamespace) == 0 {
		return relaxedPace
	}
	return requeuePace
}

// review returns the namespaces that have changed, and only as many of their
// waiting pods as fit together. Whatever becomes of those is another change, so
// the rest get their turn.
func (c *Cache) review() (namespaces []string, fitting []*corev1.Pod, next time.Time) {
	c.lock()
	defer c.unlock()
	now := c.clock.Now()
	c.expireWakeups(now)
	namespaces = sets.List(c.waiting.changed.Insert(c.ledger.Changed()...))
	clear(c.waiting.changed)
	for _, namespace := range namespaces {
		requests := c.waiting.inOrder(namespace)
		if len(requests) == 0 {
			continue
		}
		for _, request := range c.ledger.Admissible(namespace, requests) {
			if w := c.waiting.find(request.Pod); w.woken.IsZero() {
				w.woken = now
				c.waiting.wakeups = append(c.waiting.wakeups, wakeup{w, now})
				fitting = append(fitting, request.Pod)
			}
		}
	}
	next = c.ledger.NextDeadline()
	if len(c.waiting.wakeups) > 0 {
		if due := c.waiting.wakeups[0].at.Add(wakeTimeout); next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return namespaces, fitting, next
}

func (c *Cache) expireWakeups(now time.Time) {
	for len(c.waiting.wakeups) > 0 && now.Sub(c.waiting.wakeups[0].at) >= wakeTimeout {
		first := c.waiting.wakeups[0]
		c.waiting.wakeups = c.waiting.wakeups[1:]
		if first.woken.Equal(first.at) && c.waiting.find(first.Pod) == first.waitingPod {
			c.waiting.delete(first.Pod)
			quotaWait.Observe(first.at.Sub(first.since).Seconds())
		}
	}
}
