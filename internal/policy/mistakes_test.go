package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestUpstreamsSpellingOfPreEvictionFilterIsAccepted(t *testing.T) {
	policy := header + "profiles:\n- name: p\n  plugins:\n    preEvictionFilter: {enabled: [DefaultEvictor]}\n"
	p, err := Read("test", strings.NewReader(policy))
	if err != nil || len(p.versioned.Profiles[0].Plugins.PreEvictionFilter.Enabled) != 1 {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := Read("test", strings.NewReader(policy+"    preevictionfilter: {}\n")); err == nil || !strings.Contains(err.Error(), "already set") {
		t.Errorf("with both spellings: got %v", err)
	}
}

func TestACommonMistakeIsExplainedWithItsFix(t *testing.T) {
	clean := withArgs("{evictAfter: 1m}")
	for text, want := range map[string]string{
		clean + "evictLocalStoragePods: true\n":                  "give DefaultEvictor in each profile's pluginConfig the args podProtections: {defaultDisabled: [PodsWithLocalStorage]}",
		strings.Replace(clean, "    args", "\targs", 1):          "line 7 has a tab in its indentation",
		strings.Replace(clean, "  plugins", "\u00a0 plugins", 1): "line 8 has a no-break space",
		strings.Replace(clean, "After: ", "After:\u00a0", 1):     "line 7 has a no-break space",
	} {
		if _, err := Read("test", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
	if _, err := Read("test", strings.NewReader(clean+"# harmless\u00a0here\n")); err != nil {
		t.Error(err)
	}
}

func TestAPolicyIsFoundInTheChartsValues(t *testing.T) {
	read := func(values string) (*Policy, string, error) {
		path := filepath.Join(t.TempDir(), "values.yaml")
		if err := os.WriteFile(path, []byte(values), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadFileOrValues(path)
	}
	if p, kind, err := ReadFileOrValues("../../manifests/chart/values-streaming.yaml"); err != nil || kind != "Deployment" || len(p.Outlines()) != 2 || p.Outlines()[0].Health.UnansweredAfter != 10*time.Second {
		t.Errorf("the streaming values: got the kind %q, and %v", kind, err)
	}
	if p, _, err := read("deschedulerPolicy: {nodeSelector: pool=a}"); err != nil || !p.Recovers() || len(p.Outlines()[0].Scope.Nodes) != 1 {
		t.Errorf("values without profiles should keep the chart's: got %v", err)
	}
	if _, _, err := read("deschedulerPolicy: {profiles: [{name: p, plugin: {}}]}"); err == nil || !strings.Contains(err.Error(), "under deschedulerPolicy in") {
		t.Errorf("values with a mistake: got %v", err)
	}
	if p, _, err := read("replicas: 3\nprometheusRule: {enabled: true}"); err != nil || !p.Recovers() {
		t.Errorf("values that say nothing about the policy: got %v", err)
	}
	if _, _, err := read("kind: deployment\nreplicas: 3"); err == nil || !strings.Contains(err.Error(), "must be CronJob or Deployment") {
		t.Errorf("values with a misspelt kind: got %v", err)
	}
	if _, kind, err := read("replicas: 3\nfastRecovery: {enabled: false}"); err != nil || kind != "CronJob" {
		t.Errorf("values without a kind: got the kind %q, and %v", kind, err)
	}
	for values, want := range map[string]string{
		"fastRecovery: {enabled: true, workloads: [ray]}":    `"ray": supported values: "Flink", "Spark", "Ray", "JobSet", "LeaderWorkerSet", "ByLabel"`,
		"fastRecovery: {enabled: true, unansweredAfter: 1s}": "must be 3s or more",
		"fastRecovery: {enable: true}":                       "fastRecovery.enable",
		"fastRecovery: {enabled: true, unansweredAfter: 0s}": "must be 3s or more",
		"replicas: 2\nfastrecovery: {enabled: true}":         `the chart has no key "fastrecovery"`,
		"fastRecovery: true":                                 "fastRecovery",
	} {
		if _, _, err := read(values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that says %q", values, err, want)
		}
	}
	if _, _, err := read("profils: []"); err == nil {
		t.Error("a policy with a mistake passed as values")
	}
}
