// Package terminatingquota is the scheduler plugin TerminatingAwareQuota. It
// enforces SchedulingQuotas, which can leave terminating pods out of their sums,
// keeps pods off nodes that are down, and chooses silent nodes last.
package terminatingquota

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/profile"
)

const (
	// Name is the plugin's name in a scheduler's configuration. Enable it under multiPoint.
	Name = "TerminatingAwareQuota"
	// Weight is a score weight at which a silent node loses to every other, whatever the stock plugins say.
	Weight = 100
)

// NewFactory returns the factory for one scheduler. Its profiles share one ledger,
// so that they cannot both spend the same room.
//
// Only the leader writes status, and the framework does not tell plugins who that
// is. Close leading when this replica starts to schedule. If it is nil, the first
// pod that the plugin sees is taken as the sign of leadership.
//
// The plugin checks a binding as it is sent only if it comes before DefaultBinder. For
// that, name it under the profile's bind as well as under multiPoint.
func NewFactory(leading <-chan struct{}) func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	return newFactory(leading, newClients)
}

func newFactory(leading <-chan struct{}, connect func(fwk.Handle) (clients, error)) func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	var shared *plugin
	return func(ctx context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		silentAfter, err := decodeArgs(object)
		switch {
		case err != nil:
			return nil, fmt.Errorf("invalid arguments: %w", err)
		case shared == nil:
			clients, err := connect(handle)
			if err != nil {
				return nil, err
			}
			shared, err = start(ctx, handle, clients, silentAfter, leading)
			if err != nil {
				return nil, err
			}
		case shared.silentAfter != silentAfter:
			return nil, errors.New("invalid arguments: args.silentAfter must be the same in every profile")
		}
		if whole, ok := handle.(framework.Framework); ok {
			shared.profiles[handle.ProfileName()] = whole
		}
		return shared, nil
	}
}

// start returns a plugin whose cache is kept current until ctx ends.
func start(ctx context.Context, handle fwk.Handle, clients clients, silentAfter time.Duration, leading <-chan struct{}) (*plugin, error) {
	core := handle.SharedInformerFactory().Core().V1()
	p := &plugin{
		lifetime: ctx, silentAfter: silentAfter, cache: quota.NewCache(clock.RealClock{}), clients: clients,
		nodes: core.Nodes().Lister(), pods: core.Pods().Lister(), nominator: handle,
		profiles: map[string]framework.Framework{}, scheduling: make(chan struct{}),
	}
	p.roles = sync.OnceValue(func() map[string]profile.Role { return findRoles(klog.FromContext(ctx), p.profiles) })
	var podGroups cache.SharedIndexInformer
	if feature.DefaultFeatureGate.Enabled(features.GangScheduling) {
		podGroups = handle.SharedInformerFactory().Scheduling().V1alpha2().PodGroups().Informer()
	}
	synced, err := p.cache.Start(ctx, quota.Scheduler{
		PluginName: Name, Clients: clients.Clients, Informers: core, PodGroups: podGroups, Activate: handle.Activate,
		Enforcing: func() []string { return profile.Enforcing(p.profiles, Name) },
		AwaitLeadership: func() {
			select {
			case <-ctx.Done():
			case <-leading:
			case <-p.scheduling:
			}
		},
	})
	if err != nil {
		return nil, err
	}
	p.synced = synced
	if silentAfter > 0 {
		go nodehealth.NewMonitor(clients.Reads, silentAfter, p.cache).Run(ctx)
	}
	return p, nil
}

func findRoles(logger klog.Logger, profiles map[string]framework.Framework) map[string]profile.Role {
	roles := map[string]profile.Role{}
	for name, each := range profiles {
		roles[name] = profile.RoleOf(each, Name)
		if roles[name] == profile.Reserves {
			logger.Info("This profile's bindings are not checked as they are sent: enable "+Name+" under its bind", "profile", name)
		}
	}
	return roles
}
