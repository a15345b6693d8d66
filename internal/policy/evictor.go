package policy

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/component-base/featuregate"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/descheduler/metrics"
	"sigs.k8s.io/descheduler/pkg/api"
	"sigs.k8s.io/descheduler/pkg/descheduler/evictions"
	"sigs.k8s.io/descheduler/pkg/features"

	"lifeboat.dev/lifeboat/internal/recovery"
	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

// evictor sends each eviction through an upstream evictor of its own, because one
// of those evicts a single pod at a time. The controller applies the limits.
type evictor struct {
	client  kubernetes.Interface
	policy  *api.DeschedulerPolicy
	metrics bool
	gates   featuregate.FeatureGate
}

// Evictor returns the policy's evictor, with or without the descheduler's metrics.
func (l *Loaded) Evictor(client kubernetes.Interface, metrics bool) recovery.Evictor {
	// EvictionsInBackground waits for a pod to migrate, which none can do from a down node.
	gates := featuregate.NewFeatureGate()
	utilruntime.Must(gates.Add(map[featuregate.Feature]featuregate.FeatureSpec{features.EvictionsInBackground: {PreRelease: featuregate.Alpha}}))
	return &evictor{client: client, policy: l.policy, metrics: metrics, gates: gates}
}

// Evict returns the API server's own error where there is one. Upstream keeps only its text.
func (e *evictor) Evict(ctx context.Context, pod *corev1.Pod, profile string, recorder events.EventRecorder) error {
	call := &evictionCall{PolicyV1Interface: e.client.PolicyV1(), uid: pod.UID}
	upstream, err := evictions.NewPodEvictor(ctx, evictionClient{e.client, call}, recorder, nil, e.gates, evictions.NewOptions().
		WithGracePeriodSeconds(e.policy.GracePeriodSeconds).
		WithEvictionFailureEventNotification(e.policy.EvictionFailureEventNotification).
		WithMetricsEnabled(e.metrics))
	if err == nil {
		err = upstream.EvictPod(ctx, pod, evictions.EvictOptions{ProfileName: profile, StrategyName: notreadynodes.PluginName})
	}
	if call.err != nil {
		return call.err
	}
	return err
}

// LimitReached leaves the record that upstream's evictor does when it applies a limit itself.
func (e *evictor) LimitReached(pod *corev1.Pod, profile string, limit error, recorder events.EventRecorder) {
	if e.metrics {
		labels := map[string]string{"result": limit.Error(), "strategy": notreadynodes.PluginName, "namespace": pod.Namespace, "node": pod.Spec.NodeName, "profile": profile}
		metrics.PodsEvicted.With(labels).Inc()
		metrics.PodsEvictedTotal.With(labels).Inc()
	}
	if ptr.Deref(e.policy.EvictionFailureEventNotification, false) {
		recorder.Eventf(pod, nil, corev1.EventTypeWarning, "EvictionFailed", "", "Not evicted from node %s: %v", pod.Spec.NodeName, limit)
	}
}

// evictionClient is a client for one eviction.
type evictionClient struct {
	kubernetes.Interface
	call *evictionCall
}

func (c evictionClient) PolicyV1() policyclient.PolicyV1Interface { return c.call }

// evictionCall binds an eviction to the pod's UID, which upstream does not, and keeps its error.
type evictionCall struct {
	policyclient.PolicyV1Interface
	uid types.UID
	err error
}

func (c *evictionCall) Evictions(string) policyclient.EvictionInterface { return c }

func (c *evictionCall) Evict(ctx context.Context, eviction *policyv1.Eviction) error {
	eviction.DeleteOptions.Preconditions = metav1.NewUIDPreconditions(string(c.uid))
	c.err = c.PolicyV1Interface.Evictions(eviction.Namespace).Evict(ctx, eviction)
	return c.err
}
