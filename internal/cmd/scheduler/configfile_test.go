package scheduler

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"lifeboat.dev/lifeboat/internal/yamlfile"
)

func writeConfigFile(t *testing.T, config string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAConfigFilePastALimitIsRefusedByName(t *testing.T) {
	withArgs := func(args string) string {
		return "profiles: [{pluginConfig: [{name: TerminatingAwareQuota, args: " + args + "}]}]"
	}
	for want, config := range map[string]string{
		"larger than 1 MiB":               withArgs("[&a " + strings.Repeat("x", 1<<19) + ", *a, *a]"),
		"more than 500 profiles":          "profiles: [" + strings.Repeat("{},", 501) + "]",
		"more than 50000 keys and values": withArgs("[" + strings.Repeat("x,", 50_000) + "]"),
	} {
		opts := &options.Options{ConfigFile: writeConfigFile(t, config)}
		if _, _, err := setupWithinLimits(t.Context(), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestOnlyTheFirstMistakesInAConfigFileAreReported(t *testing.T) {
	config := "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [" + strings.Repeat("{},", 30) + "]"
	opts := options.NewOptions()
	opts.SecureServing.BindPort = 0
	opts.ConfigFile = writeConfigFile(t, config)
	if _, _, err := setupWithinLimits(t.Context(), opts); err == nil || !strings.HasSuffix(err.Error(), ", and more]") {
		t.Errorf("got %v", err)
	}
}

func TestAConfigFileThatIsAPipeCanBeReadAfterItsCheck(t *testing.T) {
	const config = "kind: KubeSchedulerConfiguration\n"
	pipe, closePipe, err := yamlfile.Pipe([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	defer closePipe()
	path, done, err := checkedConfigFile(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	if got, err := os.ReadFile(path); err != nil || string(got) != config {
		t.Errorf("got %q, %v", got, err)
	}
}
