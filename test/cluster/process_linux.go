package cluster

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	maxRSSUnit = 1024
	clockTick  = 10 * time.Millisecond // USER_HZ is 100 on every architecture Go supports.
)

// childAttributes gives a child its own session. Ctrl-C then reaches only the
// parent, which can tear down in order, and a frozen child stays frozen.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

func liveCPUTime(pid int) time.Duration {
	stat := procFile(pid, "stat")
	// The name, in parentheses, may contain spaces. User and system time are the
	// twelfth and thirteenth fields after it.
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) < 13 {
		return 0
	}
	return time.Duration(leadingNumber(fields[11])+leadingNumber(fields[12])) * clockTick
}

func liveRSS(pid int) int64     { return statusBytes(pid, "VmRSS:") }
func livePeakRSS(pid int) int64 { return statusBytes(pid, "VmHWM:") }

func statusBytes(pid int, key string) int64 {
	_, rest, _ := strings.Cut(procFile(pid, "status"), key)
	return leadingNumber(rest) * 1024
}

// procFile is empty for a process that has just ended.
func procFile(pid int, name string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	if err != nil {
		return ""
	}
	return string(data)
}

func leadingNumber(text string) int64 {
	var number int64
	if _, err := fmt.Sscan(text, &number); err != nil {
		return 0
	}
	return number
}
