// Package profiles builds RemovePodsFromNotReadyNodes for each profile of a
// policy, on upstream's profiles and evictor but without its cache of every pod.
package profiles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/descheduler/pkg/api"
	"sigs.k8s.io/descheduler/pkg/descheduler"
	"sigs.k8s.io/descheduler/pkg/framework/plugins/defaultevictor"
	frameworkprofile "sigs.k8s.io/descheduler/pkg/framework/profile"
	frameworktypes "sigs.k8s.io/descheduler/pkg/framework/types"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/host"
	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

// Options say what the plugins run on.
type Options struct {
	Client kubernetes.Interface
	Caller apicall.Caller
	Clock  clock.PassiveClock
	Source plan.Source
	// Loop, if set, is the long-running loop that calls Run.
	Loop host.Loop
	// AfterOutage says that the loop starts just after the API server was away.
	AfterOutage bool
	// Preview, if set, makes each pass a dry run and receives each profile's report.
	Preview func(profile string, report *plan.Report)
	// Metrics turns on the evictor's metrics.
	Metrics bool
}

// Profiles are the plugins of a policy.
type Profiles struct {
	options Options
	events  *events.Writer
	caches  *caches
	evictor *evictorPool
	slots   *semaphore.Weighted
	plugins []frameworktypes.DeschedulePlugin
}

// New builds the plugins, and waits for whatever caches their DefaultEvictor needs.
// Those run until ctx ends.
func New(ctx context.Context, ours *api.DeschedulerPolicy, options Options) (*Profiles, error) {
	p := &Profiles{
		options: options,
		events:  events.NewWriter(options.Client, options.Caller, options.Clock),
		caches:  newCaches(options.Client, options.Caller),
	}
	var err error
	if p.evictor, err = newEvictorPool(ctx, ours, options, p.caches, p.events); err != nil {
		return nil, err
	}
	p.slots = semaphore.NewWeighted(int64(len(p.evictor.all)))
	for i, profile := range ours.Profiles {
		if err := p.add(ctx, profile, ptr.Deref(ours.NodeSelector, ""), strconv.Itoa(i)); err != nil {
			return nil, fmt.Errorf("profile %q: %w", profile.Name, err)
		}
	}
	if err := p.caches.start(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Profiles) add(ctx context.Context, profile api.DeschedulerProfile, nodeSelector, id string) error {
	config, index := descheduler.GetPluginConfig(defaultevictor.PluginName, profile.PluginConfigs)
	args := config.Args.(*defaultevictor.DefaultEvictorArgs).DeepCopy()
	scope, err := plan.Scope{}.Narrow(nodeSelector, args.NamespaceLabelSelector, args.LabelSelector)
	if err != nil {
		return err
	}
	// The scope now sees to this, and needs no cache of all namespaces for it.
	args.NamespaceLabelSelector = nil
	profile.PluginConfigs = slices.Clone(profile.PluginConfigs)
	profile.PluginConfigs[index].Args = args
	if err := p.caches.require(args); err != nil {
		return err
	}

	registry := maps.Clone(policy.Registry())
	entry := registry[notreadynodes.PluginName]
	entry.PluginBuilder = func(ctx context.Context, args runtime.Object, handle frameworktypes.Handle) (frameworktypes.Plugin, error) {
		plugin, err := notreadynodes.New(ctx, args, p.handle(handle, profile.Name, scope))
		if err == nil {
			p.plugins = append(p.plugins, plugin.(frameworktypes.DeschedulePlugin))
		}
		return plugin, err
	}
	registry[notreadynodes.PluginName] = entry

	// The profile itself is not run: it would wait for the evictor's lock before and after.
	_, err = frameworkprofile.NewProfile(ctx, profile, registry,
		frameworkprofile.WithClientSet(p.options.Client),
		frameworkprofile.WithSharedInformerFactory(p.caches.factory),
		frameworkprofile.WithGetPodsAssignedToNodeFnc(p.caches.podsByNode),
		frameworkprofile.WithPodEvictor(p.evictor.all[0]),
		frameworkprofile.WithProfileInstanceID(id))
	return err
}

func (p *Profiles) handle(upstream frameworktypes.Handle, profile string, scope plan.Scope) *host.Handle {
	h := &host.Handle{
		Handle:        upstream,
		Profile:       profile,
		Clock:         p.options.Clock,
		Caller:        p.options.Caller,
		Source:        p.options.Source,
		Events:        p.events,
		Scope:         scope,
		PodEvictor:    profileEvictor{Evictor: upstream.Evictor(), profile: profile, pool: p.evictor},
		EvictionSlots: p.slots,
		Loop:          p.options.Loop,
		AfterOutage:   p.options.AfterOutage,
	}
	if p.options.Preview != nil {
		h.Preview = func(report *plan.Report) { p.options.Preview(profile, report) }
	}
	return h
}

// Run makes one pass with every profile. They run side by side, so that none waits
// for another's evictions; a dry run takes them in order, to be repeatable.
func (p *Profiles) Run(ctx context.Context) error {
	errs := make([]error, len(p.plugins))
	var running sync.WaitGroup
	for i, plugin := range p.plugins {
		running.Go(func() { errs[i] = plugin.Deschedule(ctx, nil).Err })
		if p.options.Preview != nil {
			running.Wait()
		}
	}
	running.Wait()
	return errors.Join(errs...)
}

// ResetLimits starts a new cycle for the policy's maxNoOfPodsToEvict limits.
// It waits for the evictions under way.
func (p *Profiles) ResetLimits() {
	for _, evictor := range p.evictor.all {
		evictor.ResetCounters()
	}
}
