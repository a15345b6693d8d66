package install_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
)

// Parts of a scheduler's configuration, as the chart writes them.
const (
	ownLease  = "leaderElection: {leaderElect: true, resourceNamespace: lifeboat-system, resourceName: lifeboat-scheduler}\n"
	ownPlugin = "multiPoint: {enabled: [{name: TerminatingAwareQuota}]}"
	ownArgs   = "{name: TerminatingAwareQuota, args: {silentAfter: 15s}}"
	ownParts  = "plugins: {" + ownPlugin + "}, pluginConfig: [" + ownArgs + "]"
	ownOnly   = "profiles: [{schedulerName: lifeboat-scheduler, " + ownParts + "}]"
)

// configForms returns both ways to give the chart a configuration: as a file, and among the values.
func configForms(t *testing.T, config string) map[string]string {
	t.Helper()
	inline, err := yaml.YAMLToJSON([]byte(config))
	must(t, err)
	return map[string]string{
		"as a file": "--set-file=scheduler.config=" + tempFile(t, config),
		"as values": values(t, fmt.Sprintf("scheduler: {config: %s}", inline)),
	}
}

// normalized is a configuration with its keys in order. It fails on a field that the type does not have.
func normalized(t *testing.T, config string) string {
	t.Helper()
	must(t, yaml.UnmarshalStrict([]byte(config), &configv1.KubeSchedulerConfiguration{}))
	data, err := yaml.YAMLToJSON([]byte(config))
	must(t, err)
	data, err = yaml.JSONToYAML(data)
	must(t, err)
	return string(data)
}

func TestTheChartCompletesASchedulerConfiguration(t *testing.T) {
	const (
		pool     = "--set=scheduler.nodePool.pool=flink,scheduler.nodePool.disk=ssd"
		inPool   = "{key: disk, operator: In, values: [ssd]}, {key: pool, operator: In, values: [flink]}"
		required = "requiredDuringSchedulingIgnoredDuringExecution"
		poolArgs = "{name: NodeAffinity, args: {addedAffinity: {" + required + ": {nodeSelectorTerms: [{matchExpressions: [" + inPool + "]}]}}}}"
		packing  = "{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}"
	)
	for _, test := range []struct {
		name, given, want string
		flags             []string
	}{
		{name: "nothing", given: "{}", want: ownLease + ownOnly},
		{
			name:  "a header and empty sections",
			given: "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, leaderElection: null, profiles: []}",
			want:  ownLease + ownOnly,
		},
		{
			name:  "other settings are kept, but not a node's kubeconfig",
			given: "{parallelism: 1000000, extenders: [{urlPrefix: 'http://gpus'}], clientConnection: {qps: 0.5, kubeconfig: /etc/kubernetes/scheduler.conf}}",
			want:  "parallelism: 1000000\nextenders: [{urlPrefix: 'http://gpus'}]\nclientConnection: {qps: 0.5}\n" + ownLease + ownOnly,
		},
		{
			name:  "only the timers of leader election can be changed",
			given: "leaderElection: {leaderElect: false, leaseDuration: 30s, resourceLock: endpoints, resourceNamespace: kube-system, resourceName: kube-scheduler}",
			want:  "leaderElection: {leaderElect: true, leaseDuration: 30s, resourceNamespace: lifeboat-system, resourceName: lifeboat-scheduler}\n" + ownOnly,
		},
		{
			name:  "a lone profile is named, and keeps its plugins",
			given: "profiles: [{plugins: {multiPoint: {enabled: [{name: ImageLocality, weight: 5}]}, score: null}, pluginConfig: [" + packing + "]}]",
			want: ownLease + `profiles: [{schedulerName: lifeboat-scheduler, pluginConfig: [` + packing + `, ` + ownArgs + `],
  plugins: {multiPoint: {enabled: [{name: ImageLocality, weight: 5}, {name: TerminatingAwareQuota}]}}}]`,
		},
		{
			name:  "lifeboat-scheduler is a copy of the first profile",
			given: "profiles: [{schedulerName: a, percentageOfNodesToScore: 5}, {schedulerName: b}]",
			want: ownLease + `profiles:
- {schedulerName: a, percentageOfNodesToScore: 5, ` + ownParts + `}
- {schedulerName: b, ` + ownParts + `}
- {schedulerName: lifeboat-scheduler, percentageOfNodesToScore: 5, ` + ownParts + `}`,
		},
		{
			name:  "lifeboat-scheduler is a copy of default-scheduler, if there is one",
			given: "profiles: [{schedulerName: a}, {schedulerName: default-scheduler, percentageOfNodesToScore: 5}]",
			flags: []string{replacesDefault},
			want: ownLease + `profiles:
- {schedulerName: a, ` + ownParts + `}
- {schedulerName: default-scheduler, percentageOfNodesToScore: 5, ` + ownParts + `}
- {schedulerName: lifeboat-scheduler, percentageOfNodesToScore: 5, ` + ownParts + `}`,
		},
		{
			name: "the only scheduler gets a default-scheduler profile", given: "{}", flags: []string{replacesDefault},
			want: ownLease + "profiles: [{schedulerName: lifeboat-scheduler, " + ownParts + "}, {schedulerName: default-scheduler, " + ownParts + "}]",
		},
		{
			name:  "the plugin is not added twice",
			given: "profiles: [{plugins: {" + ownPlugin + "}, pluginConfig: [{name: TerminatingAwareQuota}]}]",
			want:  ownLease + ownOnly,
		},
		{
			name:  "one profile's silentAfter is that of all, even if it is 0",
			given: "profiles: [{schedulerName: lifeboat-scheduler}, {schedulerName: b, pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0}}]}]",
			want: ownLease + `profiles:
- {schedulerName: lifeboat-scheduler, plugins: {` + ownPlugin + `}, pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0}}]}
- {schedulerName: b, plugins: {` + ownPlugin + `}, pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0}}]}`,
		},
		{
			name:  "the plugin still runs where all plugins are disabled",
			given: "profiles: [{plugins: {reserve: {disabled: [{name: '*'}]}, score: {disabled: [{name: '*'}]}, postBind: {disabled: [{name: '*'}]}}}]",
			want: ownLease + `profiles:
- schedulerName: lifeboat-scheduler
  pluginConfig: [` + ownArgs + `]
  plugins:
    ` + ownPlugin + `
    reserve: {disabled: [{name: '*'}], enabled: [{name: TerminatingAwareQuota}]}
    score: {disabled: [{name: '*'}], enabled: [{name: TerminatingAwareQuota, weight: ` + fmt.Sprint(terminatingquota.Weight) + `}]}
    postBind: {disabled: [{name: '*'}]}`,
		},
		{
			name: "every profile keeps to the pool", given: "profiles: [{schedulerName: a}]", flags: []string{pool},
			want: ownLease + `profiles:
- {schedulerName: a, plugins: {` + ownPlugin + `}, pluginConfig: [` + ownArgs + `, ` + poolArgs + `]}
- {schedulerName: lifeboat-scheduler, plugins: {` + ownPlugin + `}, pluginConfig: [` + ownArgs + `, ` + poolArgs + `]}`,
		},
		{
			name: "the pool narrows each term of an added affinity", flags: []string{pool},
			given: `profiles:
- pluginConfig:
  - name: NodeAffinity
    args:
      addedAffinity:
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]
        ` + required + `:
          nodeSelectorTerms:
          - matchExpressions: [{key: gpu, operator: Exists}]
          - matchFields: [{key: metadata.name, operator: In, values: [big]}]
          - {}`,
			want: ownLease + `profiles:
- schedulerName: lifeboat-scheduler
  plugins: {` + ownPlugin + `}
  pluginConfig:
  - name: NodeAffinity
    args:
      addedAffinity:
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]
        ` + required + `:
          nodeSelectorTerms:
          - matchExpressions: [{key: gpu, operator: Exists}, ` + inPool + `]
          - matchFields: [{key: metadata.name, operator: In, values: [big]}]
            matchExpressions: [` + inPool + `]
          - {}
  - ` + ownArgs,
		},
		{
			name: "the pool's filter may be enabled on its own", flags: []string{pool},
			given: "profiles: [{plugins: {filter: {disabled: [{name: '*'}], enabled: [{name: NodeAffinity}]}}}]",
			want: ownLease + `profiles: [{schedulerName: lifeboat-scheduler, pluginConfig: [` + ownArgs + `, ` + poolArgs + `],
  plugins: {` + ownPlugin + `, filter: {disabled: [{name: '*'}], enabled: [{name: NodeAffinity}, {name: TerminatingAwareQuota}]}}}]`,
		},
	} {
		for form, flag := range configForms(t, test.given) {
			t.Run(test.name+", "+form, func(t *testing.T) {
				got := find[corev1.ConfigMap](t, render(t, append(test.flags, flag)...), "ConfigMap", scheduler).Data["config.yaml"]
				want := "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n" + test.want
				if diff := cmp.Diff(normalized(t, want), normalized(t, got)); diff != "" {
					t.Errorf("-want +got:\n%s", diff)
				}
			})
		}
	}
}

func TestABadSchedulerConfigurationIsRefusedWithItsCause(t *testing.T) {
	silentAfter := func(name, value string) string {
		return fmt.Sprintf("{schedulerName: %s, pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: %s}}]}", name, value)
	}
	for _, test := range []struct{ given, want string }{
		{"apiVersion: kubescheduler.config.k8s.io/v1beta3", "apiVersion must be kubescheduler.config.k8s.io/v1, not kubescheduler.config.k8s.io/v1beta3"},
		{"kind: ClusterConfiguration", "kind must be KubeSchedulerConfiguration, not ClusterConfiguration"},
		{"profile: []", "scheduler.config.profile is not a field"},
		{"profiles: {schedulerName: a}", "scheduler.config.profiles must be a list"},
		{"profiles: [{plugins: {score: {enabled: [ImageLocality]}}}]", "scheduler.config.profiles[0].plugins.score.enabled[0] must be a map"},
		{"profiles: [{pluginConfig: [{name: TerminatingAwareQuota, args: 15s}]}]", "scheduler.config.profiles[0].pluginConfig[0].args must be a map"},
		{"profiles: [{schedulerName: a}, {}]", "profiles[1] needs a schedulerName"},
		{"profiles: [{schedulerName: a}, {schedulerName: a}]", "two profiles named a"},
		{"profiles: [{schedulerName: default-scheduler}]", "set scheduler.replacesDefault and stop kube-scheduler"},
		{"profiles: [" + silentAfter("a", "20s") + ", " + silentAfter("b", "30s") + "]", "more than one silentAfter (20s, 30s)"},
		{"profiles: [{plugins: {multiPoint: {disabled: [{name: TerminatingAwareQuota}]}}}]", "disables TerminatingAwareQuota at multiPoint"},
		{"profiles: [{plugins: {reserve: {disabled: [{name: TerminatingAwareQuota}]}}}]", "disables TerminatingAwareQuota at reserve"},
		{"profiles: [{plugins: {multiPoint: {disabled: [{name: '*'}]}}}]", "scheduler.nodePool needs the NodeAffinity filter"},
		{"profiles: [{plugins: {filter: {disabled: [{name: NodeAffinity}]}}}]", "scheduler.nodePool needs the NodeAffinity filter"},
	} {
		for form, flag := range configForms(t, test.given) {
			t.Run(test.want+", "+form, func(t *testing.T) {
				_, err := helm(t, "template", release, chart, "--set=scheduler.nodePool.pool=flink", flag)
				wantError(t, err, test.want)
			})
		}
	}
}

func TestNoDocumentOfASchedulerConfigurationIsDroppedUnseen(t *testing.T) {
	for given, want := range map[string]string{
		"---\n# A comment.\n---\nprofile: []": "scheduler.config.profile is not a field",
		"parallelism: 4\n---\nprofiles: []":   "several YAML documents",
	} {
		_, err := helm(t, "template", release, chart, "--set-file=scheduler.config="+tempFile(t, given))
		wantError(t, err, want)
	}
}

// testEveryExtensionPoint fails if the plugin gains an extension point that the chart does not know.
func testEveryExtensionPoint(t *testing.T, s site) {
	usual := s.extensionPoints(t, "{}")
	if len(usual) == 0 {
		t.Fatal("the plugin runs nowhere")
	}
	var disabled string
	for point := range usual {
		disabled += point + ": {disabled: [{name: '*'}]},"
	}
	if diff := cmp.Diff(usual, s.extensionPoints(t, "profiles: [{plugins: {"+disabled+"}}]")); diff != "" {
		t.Errorf("extension points (-by default +with all plugins disabled):\n%s", diff)
	}
}

// extensionPoints asks the scheduler where it runs the plugin, and with what weight, given this scheduler.config.
func (s site) extensionPoints(t *testing.T, given string) map[string]configv1.Plugin {
	t.Helper()
	rendered := find[corev1.ConfigMap](t, render(t, "--set-file=scheduler.config="+tempFile(t, given)), "ConfigMap", scheduler)
	config, err := withKubeconfig(rendered.Data["config.yaml"], s.Kubeconfig)
	must(t, err)
	process, err := s.Run("lifeboat-scheduler", "--config", tempFile(t, config), "--secure-port=0", "--v=2", "--write-config-to", tempFile(t, ""))
	must(t, err)
	_, err = process.Wait(t.Context())
	must(t, err)

	// The written file does not expand multiPoint, but the log does.
	logged := regexp.MustCompile(` Plugins=(\{.*\})`).FindStringSubmatch(process.Output())
	if logged == nil {
		t.Fatalf("the scheduler did not list its plugins:\n%s", process.Output())
	}
	var all map[string]configv1.PluginSet
	must(t, json.Unmarshal([]byte(logged[1]), &all))
	points := map[string]configv1.Plugin{}
	for point, plugins := range all {
		for _, plugin := range plugins.Enabled {
			if plugin.Name == terminatingquota.Name {
				points[strings.ToLower(point[:1])+point[1:]] = plugin
			}
		}
	}
	return points
}
