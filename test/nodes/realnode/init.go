//go:build linux

package realnode

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
)

// Service is a program that a node's init runs.
type Service string

// The services.
const (
	Containerd Service = "containerd"
	Kubelet    Service = "kubelet"
)

// runInit starts and stops services as the hub asks. Standard input is a socket that
// has lines such as "stop kubelet" or "start kubelet --v=2", and takes an empty line once each is done.
func runInit() error {
	go reap()
	running := map[Service]int{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		var err error
		if service := Service(words[1]); words[0] == "start" {
			running[service], err = start(service, words[2:])
		} else if pid := running[service]; pid != 0 {
			delete(running, service)
			err = stop(pid)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", lines.Text(), err)
		}
		if _, err := fmt.Fprintln(os.Stdin); err != nil {
			return err
		}
	}
	return nil
}

func start(service Service, args []string) (pid int, err error) {
	path, err := exec.LookPath(string(service))
	if err != nil {
		return 0, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer func() { _ = null.Close() }()
	return syscall.ForkExec(path, append([]string{path}, args...),
		&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{null.Fd(), os.Stdout.Fd(), os.Stderr.Fd()}})
}

func stop(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	return retry(func() error {
		if syscall.Kill(pid, 0) == nil {
			return fmt.Errorf("process %d goes on after SIGTERM", pid)
		}
		return nil
	})
}

// reap collects the services that have ended, and containerd's shims, which are orphans.
func reap() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	for range ended {
		for pid := 1; pid > 0; {
			pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
	}
}
