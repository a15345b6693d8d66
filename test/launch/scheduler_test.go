package launch

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	configv1alpha1 "k8s.io/component-base/config/v1alpha1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

func TestSchedulerConfiguration(t *testing.T) {
	const (
		header  = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
		plugins = "plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}"
	)
	for name, test := range map[string]struct {
		scheduler Scheduler
		want      string
	}{
		"by default it is Lifeboat's, with no election": {Scheduler{}, `
clientConnection: {kubeconfig: admin}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: lifeboat-scheduler, ` + plugins + `}]`},
		"a silentAfter of zero is passed on": {
			Scheduler{SilentAfter: ptr.To(time.Duration(0)), LeaderElection: configv1alpha1.LeaderElectionConfiguration{LeaderElect: ptr.To(true)}}, `
clientConnection: {kubeconfig: admin}
leaderElection: {leaderElect: true}
profiles: [{schedulerName: lifeboat-scheduler, ` + plugins + `, pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0s}}]}]`},
		"a peer does not get the quota plugin": {Scheduler{Peer: "stock", Name: "default-scheduler", RequestLimit: 5000}, `
clientConnection: {kubeconfig: admin, qps: 5000, burst: 5000}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: default-scheduler}]`},
	} {
		t.Run(name, func(t *testing.T) {
			var want configv1.KubeSchedulerConfiguration
			if err := yaml.UnmarshalStrict([]byte(header+test.want), &want); err != nil {
				t.Fatal(err)
			}

			if diff := cmp.Diff(want, test.scheduler.configuration("admin")); diff != "" {
				t.Errorf("the configuration differs (-want +got):\n%s", diff)
			}
		})
	}
}
