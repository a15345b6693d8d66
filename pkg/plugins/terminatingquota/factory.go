// Package terminatingquota is the scheduler plugin TerminatingAwareQuota. It
// enforces SchedulingQuotas, which can leave terminating pods out of their sums,
// keeps pods off nodes that are down, and chooses silent nodes last.
package terminatingquota

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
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
func NewFactory(leading <-chan struct{}) func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	var shared *plugin
	return func(ctx context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		silentAfter, err := decodeArgs(object)
		switch {
		case err != nil:
			return nil, fmt.Errorf("invalid arguments: %w", err)
		case shared == nil:
			if shared, err = start(ctx, handle, silentAfter, leading); err != nil {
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
func start(ctx context.Context, handle fwk.Handle, silentAfter time.Duration, leading <-chan struct{}) (*plugin, error) {
	// The plugin has its own clients, so that it neither waits behind bindings nor delays them.
	clients, err := quota.NewClients(rest.AddUserAgent(rest.CopyConfig(handle.KubeConfig()), Name))
	if err != nil {
		return nil, err
	}
	core := handle.SharedInformerFactory().Core().V1()
	p := &plugin{
		lifetime: ctx, silentAfter: silentAfter, cache: quota.NewCache(clock.RealClock{}), client: clients.Reads,
		nodes: core.Nodes().Lister(), pods: core.Pods().Lister(), nominator: handle,
		profiles: map[string]framework.Framework{}, scheduling: make(chan struct{}),
	}
	var podGroups cache.SharedIndexInformer
	if feature.DefaultFeatureGate.Enabled(features.GangScheduling) {
		podGroups = handle.SharedInformerFactory().Scheduling().V1alpha2().PodGroups().Informer()
	}
	p.synced, err = p.cache.Start(ctx, quota.Scheduler{
		PluginName: Name, Clients: clients, Informers: core, PodGroups: podGroups, Activate: handle.Activate,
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
	if silentAfter > 0 {
		go nodehealth.NewMonitor(clients.Reads, silentAfter, p.cache).Run(ctx)
	}
	return p, nil
}
