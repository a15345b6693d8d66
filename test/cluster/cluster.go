package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Cluster is a running control plane and its simulated kubelets. Its methods
// may be called from parallel tests.
type Cluster struct {
	// Client, Config and Kubeconfig are the administrator's, with no rate limit.
	Client     kubernetes.Interface
	Config     *rest.Config
	Kubeconfig string
	// Dir is for scratch files. It is removed with the cluster.
	Dir    string
	Timers Timers
	// ControllerManager and Scheduler are nil if they were left out.
	ControllerManager *Process
	Scheduler         *Process

	options        Options
	apiServerFlags []string
	fleet          *fleet
	// lifetime ends the cluster's goroutines. It is not Start's context, so that
	// an orderly teardown still works after Ctrl-C.
	lifetime context.Context
	close    func() error

	mu        sync.Mutex
	apiServer *Process
	processes []*Process
	flinkJobs []*FlinkJob
}

// Start starts a cluster with no nodes. The context bounds only the start; end
// the cluster with [Cluster.Stop].
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := newTempDir()
	if err != nil {
		return nil, err
	}
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c := &Cluster{Dir: dir.path, Timers: options.timers(), options: options, lifetime: lifetime}
	c.close = sync.OnceValue(func() error {
		cancel()
		c.killProcesses()
		return dir.remove()
	})
	if err := c.startControlPlane(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	if c.fleet, err = startFleet(ctx, c); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close ends every process and removes every file at once, without the checks
// of [Cluster.Stop]. It may be called again.
func (c *Cluster) Close() error { return c.close() }

// Run starts a program from bin/.
func (c *Cluster) Run(program string, args ...string) (*Process, error) {
	path, err := Program(program)
	if err != nil {
		return nil, err
	}
	return c.Exec(Command{Path: path, Args: args})
}

// Exec starts any program, which ends with the cluster at the latest.
func (c *Cluster) Exec(command Command) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() != nil {
		return nil, errors.New("the cluster has been stopped")
	}
	process, err := StartProcess(command)
	if err != nil {
		return nil, err
	}
	c.processes = append(slices.DeleteFunc(c.processes, (*Process).Exited), process)
	return process, nil
}

func (c *Cluster) killProcesses() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range slices.Backward(c.processes) {
		process.Kill()
	}
}

// WriteFile writes a scratch file and returns its path. Each call gets a
// directory of its own, so names need not be unique.
func (c *Cluster) WriteFile(name string, data []byte) (string, error) {
	dir, err := os.MkdirTemp(c.Dir, "")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	return path, os.WriteFile(path, data, 0o600)
}
