package scheduler

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"lifeboat.dev/lifeboat/internal/yamlfile"
)

func TestAConfigFilePastALimitIsRefusedByName(t *testing.T) {
	withArgs := func(args string) string {
		return "profiles: [{pluginConfig: [{name: TerminatingAwareQuota, args: " + args + "}]}]"
	}
	for want, config := range map[string]string{
		"larger than 1 MiB":               withArgs("[&a " + strings.Repeat("x", 1<<19) + ", *a, *a]"),
		"more than 20000 keys and values": withArgs("[" + strings.Repeat("x,", 20_000) + "]"),
	} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := setupWithinLimits(t.Context(), &options.Options{ConfigFile: path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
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
