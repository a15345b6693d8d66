package scheduler

import (
	"context"
	"slices"

	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/profile"
	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
)

// logUnenforcedProfiles names each profile whose pods no SchedulingQuota holds back.
func logUnenforcedProfiles(logger klog.Logger, s *scheduler.Scheduler) {
	enforcing := profile.Enforcing(s.Profiles, terminatingquota.Name)
	for name := range s.Profiles {
		if !slices.Contains(enforcing, name) {
			logger.Error(nil, "SchedulingQuotas are not enforced for this profile's pods: enable "+terminatingquota.Name+" under its multiPoint", "profile", name)
		}
	}
}

// reportPluginDisabled says in each quota's status that no profile has the plugin.
// Otherwise the status would stay as an earlier scheduler left it, and look healthy.
func reportPluginDisabled(ctx context.Context, c *config.CompletedConfig, leading <-chan struct{}) error {
	clients, err := quota.NewClients(c.KubeConfig)
	if err != nil {
		return err
	}
	_, err = quota.NewCache(clock.RealClock{}).Start(ctx, quota.Scheduler{
		PluginName: terminatingquota.Name,
		Enforcing:  func() []string { return nil },
		Clients:    clients,
		Informers:  c.InformerFactory.Core().V1(),
		AwaitLeadership: func() {
			select {
			case <-ctx.Done():
			case <-leading:
			}
		},
	})
	return err
}
