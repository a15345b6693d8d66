// Package results saves what a measurement found, with the commit and the machine that it was
// made on. Each row or scenario names its own, so one can be measured again while the others stand.
package results

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
)

// Published is the directory of the results that the docs quote, from the repository's root.
const Published = "docs/results"

// Tree says whether the files differed from the commit.
type Tree string

// These are the values of a Tree.
const (
	Clean   Tree = "clean"
	Dirty   Tree = "dirty"
	Unknown Tree = "unknown"
)

// Origin is what a result was measured on.
type Origin struct {
	// Commit is empty outside a git checkout.
	Commit  string  `json:"commit"`
	Tree    Tree    `json:"tree"`
	Machine Machine `json:"machine"`
}

// Machine is the computer of an Origin.
type Machine struct {
	Platform string `json:"platform"`
	// CPU is empty where the system does not tell.
	CPU   string `json:"cpu,omitempty"`
	Cores int    `json:"cores"`
	Go    string `json:"go,omitempty"`
}

// ReadOrigin describes the checkout of the working directory, and this machine.
// Call it before measuring, while the files are still those that the programs were built from.
func ReadOrigin(ctx context.Context) Origin {
	o := Origin{Tree: Unknown, Machine: Machine{
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		CPU:      FindInFile("/proc/cpuinfo", `model name\s*: (.*)`),
		Cores:    runtime.NumCPU(),
		Go:       runtime.Version(),
	}}
	commit, err := exec.CommandContext(ctx, "git", "rev-parse", "HEAD").Output()
	if err != nil {
		return o
	}
	o.Commit = strings.TrimSpace(string(commit))
	// The result of one row does not make the tree dirty for the next.
	changes, err := exec.CommandContext(ctx, "git", "status", "--porcelain", "--untracked-files=normal", "--", ":(top)", ":(top,exclude)"+Published).Output()
	if err != nil {
		return o
	}
	o.Tree = Clean
	if len(changes) > 0 {
		o.Tree = Dirty
	}
	return o
}

// Describe gives the origin in one line.
func (o Origin) Describe() string {
	return fmt.Sprintf("commit %.12s (tree %s), %d cores of %s", cmp.Or(o.Commit, "unknown"), o.Tree, o.Machine.Cores, cmp.Or(o.Machine.CPU, "an unknown processor"))
}

// FindInFile returns the pattern's first group, or nothing: a detail that is
// missing is no reason to lose a long run's results.
func FindInFile(path, pattern string) string {
	content, err := os.ReadFile(path)
	match := regexp.MustCompile(pattern).FindSubmatch(content)
	if err != nil || match == nil {
		return ""
	}
	return string(match[1])
}
