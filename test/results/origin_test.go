package results_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat.dev/lifeboat/test/results"
)

// enterEmptyDirectory keeps git from the user's settings, and from any repository but the test's.
func enterEmptyDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_DIR", filepath.Join(dir, ".git"))
	t.Setenv("GIT_WORK_TREE", dir)
	t.Setenv("GIT_INDEX_FILE", filepath.Join(dir, ".git", "index"))
}

func git(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "git", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := results.WriteFile(path, []byte(content)); err != nil {
		t.Fatal(err)
	}
}

func TestAnyChangeButOneToThePublishedResultsMakesTheTreeDirty(t *testing.T) {
	for changed, want := range map[string]results.Tree{
		"main.go": results.Dirty, "untracked.go": results.Dirty, "docs/examples/flink.yaml": results.Dirty,
		"docs/results/bench.json": results.Clean,
	} {
		t.Run(changed, func(t *testing.T) {
			enterEmptyDirectory(t)
			write(t, "main.go", "old")
			write(t, "docs/results/bench.json", "old")
			git(t, "init")
			git(t, "add", ".")
			git(t, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--message=First")
			write(t, changed, "changed")

			got := results.ReadOrigin(t.Context())

			if commit := git(t, "rev-parse", "HEAD"); got.Commit != commit || got.Tree != want {
				t.Errorf("got commit %s and tree %s, want %s and %s", got.Commit, got.Tree, commit, want)
			}
		})
	}
}

func TestOutsideACheckoutNothingIsClaimedOfTheSource(t *testing.T) {
	enterEmptyDirectory(t)

	got := results.ReadOrigin(t.Context()).Describe()

	if want := "commit unknown (tree unknown), "; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want it to begin with %q", got, want)
	}
}
