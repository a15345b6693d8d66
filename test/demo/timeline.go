package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"lifeboat.dev/lifeboat/pkg/verdict"
	"lifeboat.dev/lifeboat/test/cluster"
)

// timeline prints what happens in the cluster, between start and stop.
type timeline struct {
	mu     sync.Mutex
	origin time.Time
	// unfollow ends the watches of follow, and waits for that.
	unfollow func()
}

func (t *timeline) start() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.origin = time.Now()
	return t.origin
}

// stop must come before the API server's end, which would break the watches.
func (t *timeline) stop() {
	if t.unfollow != nil {
		t.unfollow()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.origin = time.Time{}
}

func (t *timeline) printf(subject, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.origin.IsZero() {
		fmt.Printf("%5.1fs  %-12s %s\n", time.Since(t.origin).Seconds(), subject, fmt.Sprintf(format, args...))
	}
}

// flinkLog prints what a job does. A refusal repeats twice a second, so only
// the first of a series is shown.
func (t *timeline) flinkLog(job string) func(string) {
	refused := false
	return func(message string) {
		_, reason, refusal := strings.Cut(message, "is forbidden: ")
		if !refusal {
			t.printf(job, "%s", message)
		} else if !refused {
			reason, _, _ = strings.Cut(reason, ":")
			t.printf(job, "the API server refuses the replacement (%s); retrying", reason)
		}
		refused = refusal
	}
}

// follow reports changes to nodes and pods until the timeline stops or the context ends.
func (t *timeline) follow(ctx context.Context, client kubernetes.Interface) error {
	factory := informers.NewSharedInformerFactory(client, 0)
	ctx, cancel := context.WithCancel(ctx)
	t.unfollow = func() {
		cancel()
		factory.Shutdown()
	}
	pods := factory.Core().V1().Pods().Informer()
	_, nodeErr := factory.Core().V1().Nodes().Informer().AddEventHandler(cluster.OnUpdate(t.nodeChanged))
	_, podErr := pods.AddEventHandler(cluster.OnUpdate(t.podChanged))
	_, goneErr := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if pod, ok := object.(*corev1.Pod); ok {
			t.printf(pod.Namespace, "%s is removed", pod.Name)
		}
	}})
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return errors.Join(nodeErr, podErr, goneErr, ctx.Err())
}

func (t *timeline) nodeChanged(before, after *corev1.Node) {
	if verdict.HasSilentTaint(after) && !verdict.HasSilentTaint(before) {
		t.printf(after.Name, "Lifeboat notices: it is silent, and gets a taint that keeps new pods off")
	}
	if ready := cluster.ReadyStatus(after); ready != cluster.ReadyStatus(before) {
		t.printf(after.Name, "Kubernetes notices: Ready=%s", ready)
	}
}

func (t *timeline) podChanged(before, after *corev1.Pod) {
	switch {
	case before.Spec.NodeName != after.Spec.NodeName:
		t.printf(after.Namespace, "%s is bound to %s by %s", after.Name, after.Spec.NodeName, after.Spec.SchedulerName)
	case before.Status.Phase != corev1.PodFailed && after.Status.Phase == corev1.PodFailed:
		t.printf(after.Namespace, "%s is marked Failed, which frees its quota", after.Name)
	}
}
