package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

// observations are timed by a watch, because the API's own timestamps have only
// whole seconds.
type observations struct {
	unknown, tainted, firstBound moment

	mu    sync.Mutex
	bound map[string]time.Time // by pod name
}

// moment is when something first happened.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) mark()           { m.at.CompareAndSwap(nil, ptr.To(time.Now())) }
func (m *moment) time() time.Time { return ptr.Deref(m.at.Load(), time.Time{}) }

// observe watches a node and the job's pods until the context ends.
func (j *job) observe(ctx context.Context, victim string) (*observations, error) {
	seen := &observations{bound: map[string]time.Time{}}
	factory := informers.NewSharedInformerFactoryWithOptions(j.bed.Client, 0, informers.WithNamespace(j.name))
	_, nodeErr := factory.Core().V1().Nodes().Informer().AddEventHandler(cluster.OnUpdate(func(_, node *corev1.Node) {
		if node.Name == victim {
			seen.node(node)
		}
	}))
	_, podErr := factory.Core().V1().Pods().Informer().AddEventHandler(cluster.OnUpdate(func(before, after *corev1.Pod) {
		if before.Spec.NodeName == "" && after.Spec.NodeName != "" && after.Spec.NodeName != victim && !cluster.InBacklog(after) {
			seen.binding(after)
		}
	}))
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return seen, errors.Join(nodeErr, podErr, ctx.Err())
}

func (o *observations) binding(pod *corev1.Pod) {
	o.firstBound.mark()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bound[pod.Name] = time.Now()
}

// lastBound returns when the newest of these pods was bound.
func (o *observations) lastBound(pods []*corev1.Pod) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	var last time.Time
	for _, pod := range pods {
		if bound := o.bound[pod.Name]; bound.After(last) {
			last = bound
		}
	}
	return last
}

func (o *observations) node(node *corev1.Node) {
	if cluster.ReadyStatus(node) == corev1.ConditionUnknown {
		o.unknown.mark()
	}
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }) {
		o.tainted.mark()
	}
}
