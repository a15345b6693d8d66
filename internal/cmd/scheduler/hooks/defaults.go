package hooks

import (
	"cmp"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstream "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// UseDefaults applies setDefaults ahead of kube-scheduler's own, with or without --config.
func UseDefaults() {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(object any) {
		config := object.(*configv1.KubeSchedulerConfiguration)
		setDefaults(config)
		upstream.SetObjectDefaults_KubeSchedulerConfiguration(config)
	})
}

// setDefaults keeps a secondary scheduler from taking the primary's pods or its Lease.
func setDefaults(config *configv1.KubeSchedulerConfiguration) {
	config.LeaderElection.ResourceName = cmp.Or(config.LeaderElection.ResourceName, verdict.SchedulerName)
	if len(config.Profiles) == 0 {
		config.Profiles = []configv1.KubeSchedulerProfile{{
			Plugins: &configv1.Plugins{MultiPoint: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: terminatingquota.Name}}}},
		}}
	}
	if len(config.Profiles) == 1 {
		config.Profiles[0].SchedulerName = cmp.Or(config.Profiles[0].SchedulerName, ptr.To(verdict.SchedulerName))
	}
	for i := range config.Profiles {
		completeProfile(&config.Profiles[i])
	}
}

// completeProfile enables the plugin wherever a profile mentions it. With only its
// arguments the plugin would enforce nothing, and with only PreFilter pods could pass a limit.
func completeProfile(profile *configv1.KubeSchedulerProfile) {
	isOurs := func(plugin configv1.Plugin) bool { return plugin.Name == terminatingquota.Name }
	profile.Plugins = cmp.Or(profile.Plugins, &configv1.Plugins{})
	all := &profile.Plugins.MultiPoint
	mentioned := slices.ContainsFunc(profile.Plugins.PreFilter.Enabled, isOurs) ||
		slices.ContainsFunc(profile.PluginConfig, func(config configv1.PluginConfig) bool { return config.Name == terminatingquota.Name })
	if mentioned && !slices.ContainsFunc(all.Enabled, isOurs) && !slices.ContainsFunc(all.Disabled, isOurs) {
		all.Enabled = append(all.Enabled, configv1.Plugin{Name: terminatingquota.Name})
	}
	if i := slices.IndexFunc(all.Enabled, isOurs); i >= 0 {
		all.Enabled[i].Weight = cmp.Or(all.Enabled[i].Weight, ptr.To[int32](terminatingquota.Weight))
	}
	// Under multiPoint alone the plugin would come after DefaultBinder, and never see a binding.
	bind := &profile.Plugins.Bind
	enabled := slices.ContainsFunc(slices.Concat(all.Enabled, profile.Plugins.Reserve.Enabled), isOurs)
	if enabled && !slices.ContainsFunc(slices.Concat(bind.Enabled, bind.Disabled), isOurs) {
		bind.Enabled = slices.Insert(bind.Enabled, 0, configv1.Plugin{Name: terminatingquota.Name})
	}
}
