package layers_test

import (
	"go/build"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// clientPackage matches the packages through which code could talk to a cluster.
var clientPackage = regexp.MustCompile(`^(k8s\.io/client-go|k8s\.io/cli-runtime|k8s\.io/kube-scheduler|k8s\.io/kubernetes/pkg/scheduler|net|os/exec)(/|$)`)

// pathToClient returns a chain of imports that leads from one of our packages to a
// client, or nothing. It follows only our own packages: Kubernetes' quota evaluator
// links client-go, but is given no client.
func pathToClient(t *testing.T, pkg string) string {
	t.Helper()
	parsed, err := build.ImportDir(filepath.Join("../..", pkg), 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, imported := range parsed.Imports {
		if clientPackage.MatchString(imported) {
			return pkg + " -> " + imported
		}
		if next, ours := strings.CutPrefix(imported, module); ours {
			if rest := pathToClient(t, next); rest != "" {
				return pkg + " -> " + rest
			}
		}
	}
	return ""
}

func TestTheLedgerAndTheWaitingPodsCannotReachAClient(t *testing.T) {
	for _, pkg := range []string{"internal/quota/ledger", "internal/quota/waiting"} {
		if chain := pathToClient(t, pkg); chain != "" {
			t.Errorf("%s reaches a client: %s", pkg, chain)
		}
	}
	if pathToClient(t, "internal/quota/status") == "" {
		t.Error("the check finds no client in a package that writes to the API server")
	}
}
