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
	// wakePatience is how long room is set aside for a pod that was woken. Another
	// plugin may refuse it before this one sees it again.
	wakePatience = time.Second
)

// requeuer wakes waiting pods when there is room for them.
type requeuer struct {
	books    *Cache
	activate func(klog.Logger, map[string]*corev1.Pod)
	// changed is told of each namespace whose sums may have changed.
	changed func(namespace string)
}

func (r requeuer) run(ctx context.Context) {
	clock := r.books.clock
	for ctx.Err() == nil {
		idle := clock.NewTimer(r.step(klog.FromContext(ctx)))
		select {
		case <-ctx.Done():
		case <-idle.C():
		case <-r.books.attention:
		}
		idle.Stop()
	}
}

// step returns how long it is until time alone may make room.
func (r requeuer) step(logger klog.Logger) time.Duration {
	namespaces, fitting, deadline := r.books.review()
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
	r.books.clock.Sleep(r.books.pace())
	if deadline.IsZero() {
		return requeueIdle
	}
	return deadline.Sub(r.books.clock.Now())
}

func (b *Cache) pace() time.Duration {
	b.lock()
	defer b.unlock()
	if len(b.waiting.byNamespace) == 0 {
		return relaxedPace
	}
	return requeuePace
}

// review returns the namespaces that have changed, and only as many of their
// waiting pods as fit together. Whatever becomes of those is another change, so
// the rest get their turn.
func (b *Cache) review() (namespaces []string, fitting []*corev1.Pod, next time.Time) {
	b.lock()
	defer b.unlock()
	now := b.clock.Now()
	b.dismissUnreturned(now)
	namespaces = sets.List(b.waiting.changed.Insert(b.ledger.Changed()...))
	clear(b.waiting.changed)
	for _, namespace := range namespaces {
		requests := b.waiting.inOrder(namespace)
		if len(requests) == 0 {
			continue
		}
		for _, request := range b.ledger.Admissible(namespace, requests) {
			if w := b.waiting.find(request.Pod); w.woken.IsZero() {
				w.woken = now
				b.waiting.wakings = append(b.waiting.wakings, waking{w, now})
				fitting = append(fitting, request.Pod)
			}
		}
	}
	next = b.ledger.NextDeadline()
	if len(b.waiting.wakings) > 0 {
		if due := b.waiting.wakings[0].at.Add(wakePatience); next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return namespaces, fitting, next
}

func (b *Cache) dismissUnreturned(now time.Time) {
	for len(b.waiting.wakings) > 0 && now.Sub(b.waiting.wakings[0].at) >= wakePatience {
		first := b.waiting.wakings[0]
		b.waiting.wakings = b.waiting.wakings[1:]
		if first.woken.Equal(first.at) && b.waiting.find(first.Pod) == first.waiter {
			b.waiting.dismiss(first.Pod)
			quotaWait.Observe(first.at.Sub(first.since).Seconds())
		}
	}
}
