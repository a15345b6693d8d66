// Package notreadynodes is the descheduler plugin RemovePodsFromNotReadyNodes.
// It evicts the pods of nodes that have been down for long, and force-removes
// those that are terminating, so that their replacements can start.
//
// To use it in a descheduler of your own, call Register once the stock plugins
// have been set up. Upstream's loop skips its cycle when fewer than two nodes are
// Ready, and sends evictions without a UID precondition. It also hides the
// policy's nodeSelector and DefaultEvictor's selectors from plugins, so give the
// scope in Args, and do not set the policy's gracePeriodSeconds to 0.
// Give it a --client-connection-qps of 100 or more: at upstream's 5, it removes
// about one pod a second.
package notreadynodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"sigs.k8s.io/descheduler/pkg/descheduler/evictions"
	"sigs.k8s.io/descheduler/pkg/framework/pluginregistry"
	frameworktypes "sigs.k8s.io/descheduler/pkg/framework/types"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/recovery"
	recoveryevents "lifeboat.dev/lifeboat/internal/recovery/events"
)

// PluginName is the plugin's name in a policy.
const PluginName = "RemovePodsFromNotReadyNodes"

type plugin struct {
	options recovery.Options
}

var _ frameworktypes.DeschedulePlugin = (*plugin)(nil)

// Register adds the plugin, with its defaults and validation, to a registry.
func Register(registry pluginregistry.Registry) {
	pluginregistry.Register(PluginName, New, &plugin{}, &Args{}, validate, setDefaults, registry)
}

// New builds the plugin from an *Args.
func New(_ context.Context, object runtime.Object, handle frameworktypes.Handle) (frameworktypes.Plugin, error) {
	if err := validate(object); err != nil {
		return nil, err
	}
	args, evictor := object.(*Args).DeepCopy(), handle.Evictor()
	setDefaults(args)
	scope, err := judge.Scope{Workloads: args.Workloads}.WithNamespaces(args.Namespaces).Narrow(args.NodeSelector, args.NamespaceLabelSelector, args.LabelSelector)
	if err != nil {
		return nil, err
	}
	profile := &judge.Profile{Name: handle.PluginInstanceID(), Rules: args.Rules(), Health: args.health(), Fast: args.Preset == judge.PresetFast, Scope: scope, Filter: evictor}
	live := cluster.API{Client: handle.ClientSet(), Caller: apicall.Caller{Limiter: limiterFor(handle.ClientSet())}}
	return &plugin{options: recovery.Options{
		Plan:    judge.Options{Profiles: []*judge.Profile{profile}, CacheOptions: cluster.CacheOptions{API: live, Clock: clock.RealClock{}}},
		Evictor: handleEvictor{evictor},
		// The descheduler's evictor sends one eviction at a time.
		SerialEvictions: true,
		Events:          recoveryevents.NewWriter(live.Client, live.Caller, clock.RealClock{}),
	}}, nil
}

func (p *plugin) Name() string { return PluginName }

// Deschedule makes one pass. It has no use for the nodes it is given: they are the Ready ones.
func (p *plugin) Deschedule(ctx context.Context, _ []*corev1.Node) *frameworktypes.Status {
	return &frameworktypes.Status{Err: recovery.Pass(ctx, p.options)}
}

// limiterFor paces calls at the client's own rate. They would otherwise queue
// inside the client, while their time-outs and live checks run out.
func limiterFor(client kubernetes.Interface) *apicall.Limiter {
	const burst = 3 // One write and its live check.
	if own := client.CoreV1().RESTClient().GetRateLimiter(); own != nil {
		return apicall.NewLimiter(flowcontrol.NewTokenBucketRateLimiter(own.QPS(), burst))
	}
	return apicall.NewLimiter(flowcontrol.NewFakeAlwaysRateLimiter())
}

// handleEvictor evicts through the descheduler's evictor, which has its own limits and Events.
type handleEvictor struct {
	evictor frameworktypes.Evictor
}

func (e handleEvictor) Evict(ctx context.Context, pod *corev1.Pod, _ string, _ events.EventRecorder) error {
	return e.evictor.Evict(ctx, pod, evictions.EvictOptions{StrategyName: PluginName})
}

func (handleEvictor) LimitReached(*corev1.Pod, string, error, events.EventRecorder) {}
