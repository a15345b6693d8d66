package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/yamlfile"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// The chart mounts the scheduler's configuration from the ConfigMap that has its Deployment's name.
const (
	schedulerConfigKey  = "config.yaml"
	schedulerConfigPath = "/etc/lifeboat/" + schedulerConfigKey
)

// schedulerProfiles is what the installed scheduler's configuration says of the pods that it places.
type schedulerProfiles struct {
	names []string
	// hasNodePool is whether every profile places pods only on some of the nodes.
	hasNodePool bool
}

func (p schedulerProfiles) replacesDefault() bool {
	return slices.Contains(p.names, corev1.DefaultSchedulerName)
}

func profilesOf(ctx context.Context, c *connection.Connection, scheduler installation.Program) (schedulerProfiles, error) {
	switch scheduler.Flag("config") {
	case "":
		return parseProfiles("")
	case schedulerConfigPath:
	default:
		return schedulerProfiles{}, fmt.Errorf("the scheduler's --config is not the chart's %s", schedulerConfigPath)
	}
	name := klog.KObj(&scheduler.Meta)
	configMap, err := apicall.Get(ctx, c.Caller, c.Client.CoreV1().ConfigMaps(scheduler.Meta.Namespace).Get, scheduler.Meta.Name)
	switch {
	case err != nil:
		return schedulerProfiles{}, fmt.Errorf("reading ConfigMap %s: %w", name, err)
	case configMap == nil:
		return schedulerProfiles{}, fmt.Errorf("ConfigMap %s is missing", name)
	}
	profiles, err := parseProfiles(configMap.Data[schedulerConfigKey])
	if err != nil {
		return schedulerProfiles{}, fmt.Errorf("in ConfigMap %s: %w", name, err)
	}
	return profiles, nil
}

func parseProfiles(file string) (schedulerProfiles, error) {
	data, _, err := yamlfile.Check(strings.NewReader(file), yamlfile.Config)
	if err != nil {
		return schedulerProfiles{}, err
	}
	var config configv1.KubeSchedulerConfiguration
	if err := yaml.Unmarshal(data, &config); err != nil {
		return schedulerProfiles{}, err
	}
	if len(config.Profiles) == 0 {
		return schedulerProfiles{names: []string{verdict.SchedulerName}}, nil
	}
	profiles := schedulerProfiles{hasNodePool: true}
	for _, profile := range config.Profiles {
		profiles.names = append(profiles.names, ptr.Deref(profile.SchedulerName, verdict.SchedulerName))
		profiles.hasNodePool = profiles.hasNodePool && slices.ContainsFunc(profile.PluginConfig, requiresNodeAffinity)
	}
	return profiles, nil
}

func requiresNodeAffinity(plugin configv1.PluginConfig) bool {
	var args configv1.NodeAffinityArgs
	return plugin.Name == "NodeAffinity" && yaml.Unmarshal(plugin.Args.Raw, &args) == nil &&
		args.AddedAffinity != nil && args.AddedAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil
}
