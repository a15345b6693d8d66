//go:build !linux

package cluster

import (
	"syscall"
	"time"
)

const maxRSSUnit = 1 // macOS counts in bytes.

// childAttributes leaves a child in its parent's process group: with no
// parent-death signal, Ctrl-C has to reach it directly.
func childAttributes() *syscall.SysProcAttr { return nil }

func liveCPUTime(int) time.Duration { return 0 }
func liveRSS(int) int64             { return 0 }
func livePeakRSS(int) int64         { return 0 }
