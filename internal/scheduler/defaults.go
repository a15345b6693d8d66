package scheduler

import (
	"cmp"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstream "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
)

// useOurDefaults applies setDefaults ahead of kube-scheduler's own, with or without --config.
func useOurDefaults() {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(object any) {
		config := object.(*configv1.KubeSchedulerConfiguration)
		setDefaults(config)
		upstream.SetObjectDefaults_KubeSchedulerConfiguration(config)
	})
}

// setDefaults keeps a secondary scheduler from taking the primary's pods or its Lease.
func setDefaults(config *configv1.KubeSchedulerConfiguration) {
	config.LeaderElection.ResourceName = cmp.Or(config.LeaderElection.ResourceName, name)
	if len(config.Profiles) == 0 {
		config.Profiles = []configv1.KubeSchedulerProfile{{
			Plugins: &configv1.Plugins{MultiPoint: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: terminatingquota.Name}}}},
		}}
	}
	if len(config.Profiles) == 1 {
		config.Profiles[0].SchedulerName = cmp.Or(config.Profiles[0].SchedulerName, ptr.To(name))
	}
	for _, profile := range config.Profiles {
		if profile.Plugins == nil {
			continue
		}
		for i := range profile.Plugins.MultiPoint.Enabled {
			if plugin := &profile.Plugins.MultiPoint.Enabled[i]; plugin.Name == terminatingquota.Name {
				plugin.Weight = cmp.Or(plugin.Weight, ptr.To[int32](terminatingquota.Weight))
			}
		}
	}
}
