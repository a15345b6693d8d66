package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestNothingOutlivesAnInterruptedProgram(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			self, err := os.Executable()
			must(t, err)
			dir := t.TempDir()
			victim, err := shared.Exec(cluster.Command{Path: self, Env: []string{victimEnv + "=1", "TMPDIR=" + dir}})
			must(t, err)
			must(t, victim.WaitOutput(t.Context(), victimReady))
			if found := leftovers(t, dir); len(found) != 4 {
				t.Fatalf("found %v; want a directory, etcd, the API server and the janitor", found)
			}

			must(t, syscall.Kill(-victim.PID(), signal)) // A terminal signals the whole group.
			must(t, cluster.Eventually(t.Context(), "everything to go", func(context.Context) (bool, error) {
				if found := leftovers(t, dir); len(found) > 0 {
					return false, fmt.Errorf("left: %v", found)
				}
				return true, nil
			}))
		})
	}
}

// leftovers returns the files in dir, and the processes whose arguments name it.
func leftovers(t *testing.T, dir string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(t, err)
	for _, path := range commands {
		if command, err := os.ReadFile(path); err == nil && bytes.Contains(command, []byte(dir)) {
			found = append(found, path)
		}
	}
	return found
}

func TestUsageIsTheChildsOwn(t *testing.T) {
	t.Parallel()
	server := shared.APIServer()
	if server.CPUTime() <= 0 || server.RSS() <= 0 || server.PeakRSS() < 50<<20 {
		t.Errorf("the API server used %v, and %d bytes at most", server.CPUTime(), server.PeakRSS())
	}
	small, err := shared.Exec(cluster.Command{Path: "sleep", Args: []string{"600"}})
	must(t, err)
	small.Kill()
	if peak := small.PeakRSS(); peak > 10<<20 {
		t.Errorf("sleep used %d bytes, which must be its parent's", peak)
	}
}
