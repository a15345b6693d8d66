// Package notreadynodes is the descheduler plugin RemovePodsFromNotReadyNodes.
// It evicts the pods of nodes that have been down for long, and force-removes
// those that are terminating, so that their replacements can start.
//
// To use it in a descheduler of your own, call Register once the stock plugins
// have been set up. Upstream's loop skips its cycle when fewer than two nodes are
// Ready, and sends evictions without a UID precondition. It also hides the
// policy's nodeSelector and DefaultEvictor's selectors from plugins, so give the
// scope in Args, and do not set the policy's gracePeriodSeconds to 0.
// Give it a --client-connection-qps of 100 or more: at upstream's 5, calls time
// out while they queue.
package notreadynodes

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/descheduler/pkg/framework/pluginregistry"
	frameworktypes "sigs.k8s.io/descheduler/pkg/framework/types"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/host"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// PluginName is the plugin's name in a policy.
const PluginName = "RemovePodsFromNotReadyNodes"

const (
	// nodesAtOnce bounds the nodes being evicted from, and apart from that the
	// nodes being removed from, so that no removal waits for an eviction.
	nodesAtOnce = 8
	// podsAtOnce bounds the calls under way for one node.
	podsAtOnce = 16
)

type plugin struct {
	host     *host.Handle
	live     plan.Live
	surveyor *plan.Surveyor
	rules    verdict.Rules
	clock    clock.PassiveClock

	evicting *semaphore.Weighted
	removing *semaphore.Weighted
	brake    recentBrake
	claims   claims
	metrics  profileMetrics
	// blind and waryUntil carry out afterOutage. Only the start of a pass uses them.
	blind     bool
	waryUntil time.Time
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
	args := object.(*Args).DeepCopy()
	setDefaults(args)

	h, ok := handle.(*host.Handle)
	if !ok {
		h = foreignHost(handle)
	}
	scope, err := h.Scope.Narrow(args.NodeSelector, args.NamespaceLabelSelector, args.LabelSelector)
	if err != nil {
		return nil, err
	}
	if args.Namespaces != nil {
		scope.Include, scope.Exclude = args.Namespaces.Include, args.Namespaces.Exclude
	}

	p := &plugin{
		host:     h,
		live:     plan.Live{Client: h.ClientSet(), Caller: h.Caller},
		rules:    args.rules(),
		clock:    h.Clock,
		evicting: semaphore.NewWeighted(nodesAtOnce),
		removing: semaphore.NewWeighted(nodesAtOnce),
		claims:   claims{held: map[task]claim{}},
		blind:    h.AfterOutage,
		metrics:  profileMetrics{profile: h.Profile},
	}
	p.surveyor = &plan.Surveyor{
		Source: h.Source, Live: p.live, Rules: p.rules, Scope: scope, Clock: p.clock, Thorough: h.Preview != nil,
		Evictable: func(pod *corev1.Pod) bool { return h.PodEvictor.Filter(pod) && h.PodEvictor.PreEvictionFilter(pod) },
	}
	registerMetrics()
	return p, nil
}

// foreignHost makes do with upstream's Handle.
func foreignHost(handle frameworktypes.Handle) *host.Handle {
	return &host.Handle{
		Handle:        handle,
		Profile:       handle.PluginInstanceID(),
		Clock:         clock.RealClock{},
		Source:        plan.Live{Client: handle.ClientSet()},
		Events:        events.NewWriter(handle.ClientSet(), apicall.Caller{}, clock.RealClock{}),
		PodEvictor:    handle.Evictor(),
		EvictionSlots: semaphore.NewWeighted(1),
	}
}

func (p *plugin) Name() string { return PluginName }

// Deschedule makes one pass. It has no use for the nodes it is given: they are the Ready ones.
func (p *plugin) Deschedule(ctx context.Context, _ []*corev1.Node) *frameworktypes.Status {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("profile", p.host.Profile))
	if p.host.Preview != nil {
		return &frameworktypes.Status{Err: p.preview(ctx)}
	}
	pass := &pass{plugin: p}
	pass.start(ctx)
	if p.host.Loop == nil {
		return &frameworktypes.Status{Err: pass.finish(ctx)}
	}
	// Failures have been logged, and have asked the loop for another pass.
	p.host.Loop.Go(func() { _ = pass.finish(ctx) })
	return &frameworktypes.Status{}
}
