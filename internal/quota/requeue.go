package quota

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/quota/waiting"
	"lifeboat.dev/lifeboat/internal/times"
)

const (
	// requeuePace is the pause after a review, so that a burst of changes is reviewed together.
	requeuePace = 20 * time.Millisecond
	// relaxedPace is that pause while no pod is waiting, when changes matter only to status.
	relaxedPace = 200 * time.Millisecond
	// requeueIdle is the longest time between reviews.
	requeueIdle = time.Hour
)

// requeue wakes waiting pods when there is room for them, until ctx ends. It calls
// changed with each namespace whose sums or waiting pods may have changed.
func (c *Cache) requeue(ctx context.Context, activate func(klog.Logger, map[string]*corev1.Pod), changed func(namespace string)) {
	for ctx.Err() == nil {
		start := c.clock.Now()
		review := c.review()
		took := c.clock.Since(start)
		for _, namespace := range review.Changed {
			changed(namespace)
		}
		wake := map[string]*corev1.Pod{}
		for _, pod := range review.Wake {
			wake[string(pod.UID)] = pod
		}
		if len(wake) > 0 {
			activate(klog.FromContext(ctx), wake)
		}
		// However many pods wait, reviews leave the lock to the scheduler most of the time.
		c.clock.Sleep(max(c.pace(), min(4*took, time.Second)))
		timer := c.clock.NewTimer(review.Next.Sub(c.clock.Now()))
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
	if c.waiting.AnyWaiting() {
		return requeuePace
	}
	return relaxedPace
}

func (c *Cache) review() waiting.Review {
	c.lock()
	defer c.unlock()
	now := c.clock.Now()
	review := c.waiting.Review(now)
	review.Next = times.MinNonZero(review.Next, now.Add(requeueIdle))
	return review
}
