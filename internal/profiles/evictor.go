package profiles

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/descheduler/pkg/api"
	"sigs.k8s.io/descheduler/pkg/descheduler/evictions"
	"sigs.k8s.io/descheduler/pkg/features"
	frameworktypes "sigs.k8s.io/descheduler/pkg/framework/types"

	"lifeboat.dev/lifeboat/internal/recovery/events"
)

// evictorPool holds upstream's evictors, each of which evicts one pod at a time.
// A policy with limits gets just one, which so sees every eviction.
type evictorPool struct {
	all  []*evictions.PodEvictor
	idle chan *evictions.PodEvictor
}

func newEvictorPool(ctx context.Context, policy *api.DeschedulerPolicy, options Options, caches *caches, writer *events.Writer) (*evictorPool, error) {
	size, dryRun := 16, options.Preview != nil
	if policy.MaxNoOfPodsToEvictPerNode != nil || policy.MaxNoOfPodsToEvictPerNamespace != nil || policy.MaxNoOfPodsToEvictTotal != nil {
		size = 1
	}
	var pods cache.SharedIndexInformer
	if features.DefaultMutableFeatureGate.Enabled(features.EvictionsInBackground) {
		size, pods = 1, caches.pods()
	}
	settings := evictions.NewOptions().
		WithMaxPodsToEvictPerNode(policy.MaxNoOfPodsToEvictPerNode).
		WithMaxPodsToEvictPerNamespace(policy.MaxNoOfPodsToEvictPerNamespace).
		WithMaxPodsToEvictTotal(policy.MaxNoOfPodsToEvictTotal).
		WithGracePeriodSeconds(policy.GracePeriodSeconds).
		WithEvictionFailureEventNotification(policy.EvictionFailureEventNotification).
		WithDryRun(dryRun).
		WithMetricsEnabled(options.Metrics && !dryRun)

	pool := &evictorPool{idle: make(chan *evictions.PodEvictor, size)}
	for range size {
		client := evictionClient{Interface: options.Client, dryRun: dryRun}
		evictor, err := evictions.NewPodEvictor(ctx, client, recorder{writer}, pods, features.DefaultMutableFeatureGate, settings)
		if err != nil {
			return nil, err
		}
		pool.all = append(pool.all, evictor)
		pool.idle <- evictor
	}
	return pool, nil
}

// profileEvictor filters as its profile does, and evicts through the pool.
type profileEvictor struct {
	frameworktypes.Evictor
	profile string
	pool    *evictorPool
}

// Evict returns the API server's own error where there is one.
func (e profileEvictor) Evict(ctx context.Context, pod *corev1.Pod, options evictions.EvictOptions) error {
	evictor := <-e.pool.idle
	defer func() { e.pool.idle <- evictor }()

	call := &evictionCall{uid: pod.UID}
	options.ProfileName = e.profile
	err := evictor.EvictPod(context.WithValue(ctx, evictionCallKey{}, call), pod, options)
	if err != nil && call.err != nil {
		return call.err
	}
	return err
}

// recorder sends the evictor's Events the way of the plugin's own.
type recorder struct{ writer *events.Writer }

func (r recorder) Eventf(regarding, _ runtime.Object, eventType, reason, _, note string, args ...any) {
	if pod, ok := regarding.(*corev1.Pod); ok {
		event := events.AboutPod(pod, events.Node(pod.Spec.NodeName, ""))
		event.Type, event.Reason, event.Message = eventType, reason, fmt.Sprintf(note, args...)
		r.writer.Add(event)
	}
}
