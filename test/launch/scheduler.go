package launch

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1alpha1 "k8s.io/component-base/config/v1alpha1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/test/cluster"
)

const quotaPlugin = "TerminatingAwareQuota"

// Scheduler says how to run a scheduler. The zero value is Lifeboat's, with its
// defaults but no leader election. Apply manifests/crd before starting that one.
type Scheduler struct {
	// Peer is the path of a program to run in place of Lifeboat's, from the repository's root.
	Peer        string
	PeerPlugins *configv1.Plugins
	// Name is the schedulerName of the pods that it takes. It is lifeboat-scheduler by default.
	Name string
	// SilentAfter, if set, takes the place of the quota plugin's default.
	SilentAfter *time.Duration
	// RequestLimit, if set, is both the requests in a second and the burst.
	RequestLimit   int32
	LeaderElection configv1alpha1.LeaderElectionConfiguration
	// Serve has it serve its metrics and its readiness on loopback.
	Serve bool
}

// Start starts the scheduler, which ends with the cluster at the latest.
func (s Scheduler) Start(c *cluster.Cluster) (*Program, error) {
	config, err := yaml.Marshal(s.configuration(c.Kubeconfig))
	if err != nil {
		return nil, err
	}
	return start(c, cmp.Or(s.Peer, "bin/lifeboat-scheduler"), "--config", config, s.Serve, "--authorization-always-allow-paths=/metrics,/readyz")
}

func (s Scheduler) configuration(kubeconfig string) configv1.KubeSchedulerConfiguration {
	profile := configv1.KubeSchedulerProfile{SchedulerName: ptr.To(cmp.Or(s.Name, "lifeboat-scheduler")), Plugins: s.PeerPlugins}
	if s.Peer == "" {
		profile.Plugins = &configv1.Plugins{MultiPoint: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: quotaPlugin}}}}
	}
	if s.SilentAfter != nil {
		args := fmt.Appendf(nil, `{"silentAfter":%q}`, *s.SilentAfter)
		profile.PluginConfig = []configv1.PluginConfig{{Name: quotaPlugin, Args: runtime.RawExtension{Raw: args}}}
	}
	election := s.LeaderElection
	election.LeaderElect = cmp.Or(election.LeaderElect, ptr.To(false))
	return configv1.KubeSchedulerConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: configv1.SchemeGroupVersion.String(), Kind: "KubeSchedulerConfiguration"},
		ClientConnection: configv1alpha1.ClientConnectionConfiguration{Kubeconfig: kubeconfig, QPS: float32(s.RequestLimit), Burst: s.RequestLimit},
		LeaderElection:   election,
		Profiles:         []configv1.KubeSchedulerProfile{profile},
	}
}
