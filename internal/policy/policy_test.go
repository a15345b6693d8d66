package policy

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/descheduler/pkg/descheduler"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

const (
	header  = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n"
	enabled = "  plugins: {deschedule: {enabled: [RemovePodsFromNotReadyNodes]}}\n"
)

func withArgs(args string) string {
	return header + "profiles:\n- name: p\n  pluginConfig:\n  - name: RemovePodsFromNotReadyNodes\n    args: " + args + "\n" + enabled
}

func load(t *testing.T, text string) *Loaded {
	t.Helper()
	p, err := Read("test", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := p.Load(fake.NewClientset())
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func asUTF16(text string) string {
	data := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func TestAPolicyMeansTheSameHoweverItIsSaved(t *testing.T) {
	clean := withArgs("\n      maxNotReadyNodes: 50%\n      evictAfter: 5m")
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	want := load(t, clean).policy
	for name, text := range map[string]string{
		"CRLF":                   strings.ReplaceAll(clean, "\n", "\r\n"),
		"a byte-order mark":      "\ufeff" + clean,
		"UTF-16":                 asUTF16(clean),
		"comments":               "# top\n" + strings.ReplaceAll(clean, "5m", "5m # why") + "# end",
		"separators":             "# top\n---\n---\n" + clean + "---\n# nothing more\n",
		"JSON":                   "\ufeff" + string(asJSON),
		"JSON with tabs":         strings.ReplaceAll(string(asJSON), ",", ",\r\n\t"),
		"a quoted percentage":    withArgs(`{maxNotReadyNodes: "50%", evictAfter: 300s}`),
		"empty args":             withArgs(""),
		"an empty value":         withArgs("{evictAfter: }"),
		"an overridden merge":    withArgs("{<<: {evictAfter: 1h}, evictAfter: 5m}"),
		"YAML 1.1's no":          withArgs("{taintOutOfService: no}"),
		"no args":                strings.Replace(withArgs(""), "    args: \n", "", 1),
		"no pluginConfig at all": header + "profiles:\n- name: p\n" + enabled,
	} {
		t.Run(name, func(t *testing.T) {
			got := load(t, text).policy
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestAnEmptyListIsNotItsDefault(t *testing.T) {
	ours := load(t, withArgs("{replaceableOwners: [], fencedTaints: []}")).policy
	config, _ := descheduler.GetPluginConfig(notreadynodes.PluginName, ours.Profiles[0].PluginConfigs)
	if args := config.Args.(*notreadynodes.Args).DeepCopy(); args.ReplaceableOwners == nil || len(args.ReplaceableOwners)+len(args.FencedTaints) > 0 {
		t.Errorf("got %v and %v", args.ReplaceableOwners, args.FencedTaints)
	}
}

func TestMistakesAreRefusedByName(t *testing.T) {
	bomb := header + "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	valid := withArgs("{}")
	for _, tc := range []struct{ text, want string }{
		{"# nothing\n", "empty"},
		{"- a list", "must be a mapping"},
		{valid + "---\n" + valid, "second YAML document"},
		{bomb, "more than 50000 keys and values"},
		{"a: &a [*a]", "nested more than 100 deep"},
		{"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 20) + "]", "aliases expanded, the input is larger than 1 MiB"},
		{valid + "#" + strings.Repeat(" ", 1<<20), "larger than 1 MiB"},
		{valid + "kind: DeschedulerPolicy", `"kind" is already set`},
		{strings.Replace(valid, "v1alpha2", "v1alpha1", 1), `apiVersion: Unsupported value`},
		{header, "profiles: Required"},
		{valid + "nodeselector: a=b", "nodeselector: Forbidden: unknown field; the fields here are apiVersion,"},
		{valid + "nodeSelector: 'a=b=c'", "nodeSelector: Invalid"},
		{valid + "maxNoOfPodsToEvictTotal: -1", "maxNoOfPodsToEvictTotal: Invalid value: must be a whole number of 0 or more"},
		{valid + "gracePeriodSeconds: 0", "gracePeriodSeconds"},
		{valid + "gracePeriodSeconds: -1", "gracePeriodSeconds"},
		{valid + "- name: p\n" + enabled, "profiles[1].name: Duplicate"},
		{strings.Replace(valid, "enabled:", "enable:", 1), "profiles[0].plugins.deschedule.enable: Forbidden"},
		{strings.Replace(valid, "deschedule:", "balance:", 1), "plugins.balance.enabled[0]: Unsupported value"},
		{strings.Replace(valid, "[Remove", "[PodLifeTime, Remove", 1), "needs an entry in the profile's pluginConfig"},
		{strings.Replace(valid, "enabled:", "disabled: [RemovePodsFromNotReadyNodes], enabled:", 1), "also listed as disabled"},
		{strings.Replace(valid, "name: RemovePods", "name: RemovePod", 1), "pluginConfig[0].name: Unsupported value"},
		{strings.Replace(withArgs("{minPodAge: -1m}"), "name: RemovePodsFromNotReadyNodes", "name: DefaultEvictor", 1), "args.minPodAge"},
		{withArgs("{evictafter: 1m}"), "args.evictafter: Forbidden: unknown field; the fields here are apiVersion, cooldown, evictAfter,"},
		{withArgs("{labelSelector: {matchLabel: {a: b}}}"), "args.labelSelector.matchLabel: Forbidden"},
		{withArgs("{labelSelector: {matchExpressions: [{key: a, operator: Is}]}}"), "labelSelector.matchExpressions[0].operator"},
		{withArgs("{evictAfter: 300}"), "args.evictAfter: Invalid value: must be a duration"},
		{withArgs("{forceRemoveAfter: -1s}"), "args.forceRemoveAfter: Invalid value: must be a duration of 0s or more"},
		{withArgs("{unansweredAfter: 2s}"), `unansweredAfter: Invalid value: "2s": must be 3s or more`},
		{withArgs("{unansweredAfter: 10}"), "args.unansweredAfter"},
		{withArgs("{unansweredAfter: 10s, silentAfter: 0s}"), "leave one of the two out"},
		{withArgs("{resetAfter: -1m}"), "args.resetAfter"},
		{withArgs("{silentTaintKey: node.kubernetes.io/out-of-service}"), "must be a key that nothing else uses"},
		{withArgs("{silentTaintKey: example.com/off, fencedTaints: [example.com/off]}"), "must be a key that nothing else uses"},
		{withArgs("{silentTaintKey: 'not a key'}"), "silentTaintKey: Invalid value"},
		{withArgs("{fencedTaints: [status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent]}"), "a node that is only cut off gets this one"},
		{withArgs("{preset: fast}"), `preset: Unsupported value: "fast": supported values: "Fast"`},
		{withArgs("{workloads: [Flink, Kueue]}"), `workloads[1]: Unsupported value: "Kueue": supported values: "Flink", "Spark", "Ray", "JobSet", "LeaderWorkerSet", "ByLabel"`},
		{withArgs("{workloads: []}"), "or leave it out for all pods"},
		{withArgs("{cooldown: 1d}"), "args.cooldown"},
		{withArgs("{forceRemove: all}"), `forceRemove: Unsupported value: "all": supported values: "Never", "Replaceable", "All"`},
		{withArgs("{forceRemove: true}"), "args.forceRemove"},
		{withArgs("{maxNotReadyNodes: -1}"), "maxNotReadyNodes"},
		{withArgs("{maxNotReadyNodes: 101%}"), "maxNotReadyNodes"},
		{withArgs("{maxNotReadyNodes: 0.5}"), "maxNotReadyNodes"},
		{withArgs("{replaceableOwners: [apps/v1/ReplicaSet]}"), "replaceableOwners[0]"},
		{withArgs("{replaceableOwners: [ReplicaSet.v1.apps]}"), "replaceableOwners[0]"},
		{withArgs("{fencedTaints: [node.kubernetes.io/unreachable]}"), "fencedTaints[0]"},
		{withArgs("{removeFinalizers: ['*']}"), "removeFinalizers[0]"},
		{withArgs("{removeFinalizers: a}"), "must be a list"},
		{withArgs("{namespaces: {include: [a], exclude: [b]}}"), "include or exclude"},
		{withArgs(`{"\e[2J": 1}`), `args.\x1b[2J`},
	} {
		if _, err := Read("test", strings.NewReader(tc.text)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("want an error with %q, got %v", tc.want, err)
		}
	}
}

func TestStockPluginsAreSplitOff(t *testing.T) {
	loaded := load(t, header+`profiles:
- name: both
  pluginConfig: [{name: RemoveDuplicates}, {name: RemoveFailedPods}]
  plugins: {deschedule: {enabled: [RemoveFailedPods, RemovePodsFromNotReadyNodes]}, balance: {enabled: [RemoveDuplicates]}}
- name: only-ours
`+enabled)
	profiles, err := loaded.Profiles(t.Context(), cluster.API{Client: fake.NewClientset()})
	if err != nil {
		t.Fatal(err)
	}
	var ours, stock []string
	for _, p := range profiles {
		ours = append(ours, p.Name)
	}
	for _, p := range loaded.stock().Profiles {
		stock = append(stock, fmt.Sprint(p.Name, p.Plugins.Deschedule.Enabled, p.Plugins.Balance.Enabled))
	}
	want := [][]string{{"both", "only-ours"}, {"both[RemoveFailedPods] [RemoveDuplicates]"}}
	if diff := cmp.Diff(want, [][]string{ours, stock}); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
