package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/fake"

	"lifeboat.dev/lifeboat/internal/text"
)

// numbered repeats a format with each number below count.
func numbered(count int, format string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func withPluginArgs(plugin, args string) string {
	return strings.Replace(withArgs(args), "name: RemovePodsFromNotReadyNodes", "name: "+plugin, 1)
}

func TestAFilePastALimitIsRefusedByName(t *testing.T) {
	valid, keys := withArgs("{}"), numbered(25_000, "k%d: v,")
	for name, tc := range map[string]struct{ file, want string }{
		"many keys":                {header + "a: {" + keys + "}", "more than 50000 keys and values"},
		"many keys in values":      {"podLabels: {" + keys + "}", "more than 50000 keys and values"},
		"large values":             {"replicas: 1\n#" + strings.Repeat(" ", 1<<20), "larger than 1 MiB"},
		"many profiles":            {header + "profiles:\n" + numbered(501, "- name: p%d\n"), "profiles: Too many: 501: must have at most 500 items"},
		"a long selector":          {valid + "nodeSelector: a in (" + numbered(4000, "v%d,") + "v)", "nodeSelector: Too long: may not be more than 16384 bytes"},
		"a selector of many parts": {valid + "nodeSelector: " + numbered(100, "k%d,") + "k", "nodeSelector: Too many: 101: must have at most 100 items"},
	} {
		path := filepath.Join(t.TempDir(), "file.yaml")
		if err := os.WriteFile(path, []byte(tc.file), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := ReadFileOrValues(path); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, tc.want)
		}
	}
}

func TestOnlyTheFirstMistakesAreReported(t *testing.T) {
	for name, policy := range map[string]string{
		"in a policy's keys":      header + "metricsCollector: {" + numbered(30, "k%d: v,") + "}",
		"in its values":           withArgs("{}") + "metricsProviders: [" + numbered(30, "{source: s%d},") + "]",
		"in a plugin's arguments": withArgs("{replaceableOwners: [" + numbered(30, "k%d,") + "]}"),
	} {
		_, err := Read("test", strings.NewReader(policy))
		if err == nil || !strings.HasSuffix(err.Error(), ", and more]") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAStockPluginsSelectorIsCheckedBeforeThePluginSeesIt(t *testing.T) {
	const want = "args.labelSelector.matchExpressions[0].values[1]"
	policy := withPluginArgs("RemoveFailedPods", "{labelSelector: {matchExpressions: [{key: a, operator: In, values: [a, _]}]}}")
	if _, err := Read("test", strings.NewReader(policy)); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestALargePolicyLoads(t *testing.T) {
	policy := withArgs("{namespaces: {include: ["+numbered(10_000, "team-%d,")+"]}}") + numbered(100, "- name: tenant-%d\n"+enabled)
	if got := len(load(t, policy).policy.Profiles); got != 101 {
		t.Errorf("got %d profiles, want 101", got)
	}
}

// FuzzRead checks that a policy is either refused in one short line of text, or can be used.
func FuzzRead(f *testing.F) {
	f.Add(Default)
	f.Add(asUTF16(Default))
	f.Add(withArgs("&a {<<: {evictAfter: 1h}, maxNotReadyNodes: 50%, nodeSelector: 'a in (b),!c', namespaces: {include: [a]}}"))
	f.Add(withPluginArgs("DefaultEvictor", "{labelSelector: {matchLabels: {a: b}}, priorityThreshold: {value: 1}, minPodAge: 1m}"))
	f.Add(withPluginArgs("LowNodeUtilization", "{thresholds: {cpu: 20}, targetThresholds: {cpu: 5e1}}"))
	f.Add(withPluginArgs("PodLifeTime", "{maxPodLifeTimeSeconds: 1, states: [Pending]}"))
	f.Add(`{"apiVersion": "descheduler\/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [{"name": "p"}], "metricsProviders": [{"source": "Prometheus"}]}`)
	client := fake.NewClientset()
	f.Fuzz(func(t *testing.T, file string) {
		p, err := Read("test", strings.NewReader(file))
		if err != nil {
			if message := err.Error(); len(message) > 4100 || text.Clean(message) != message {
				t.Errorf("the error is not a short line of text: %q", message)
			}
			return
		}
		if outlines := p.Outlines(); p.Recovers() != (len(outlines) > 0) {
			t.Errorf("it has %d profiles that recover pods, but Recovers is %t", len(outlines), p.Recovers())
		}
		// Upstream's loader has checks of its own, such as whether a priority class exists.
		if loaded, err := p.Load(client); err == nil && len(loaded.policy.Profiles) != len(p.versioned.Profiles) {
			t.Errorf("%d profiles were loaded, of %d", len(loaded.policy.Profiles), len(p.versioned.Profiles))
		}
	})
}
