package launch

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

// These are programs for [Run], by their path from the repository's root.
const (
	CLI  = "bin/kubectl-lifeboat"
	Helm = ".cache/bin/helm"
)

// Program is a descheduler or a scheduler that has been started.
type Program struct {
	*cluster.Process
	// ConfigFile has its policy or its configuration.
	ConfigFile string
	// address is empty unless it serves its metrics.
	address string
}

// start writes the configuration to a file, which the flag configFlag names.
func start(c *cluster.Cluster, path, configFlag string, config []byte, serve bool, args ...string) (*Program, error) {
	root, err := cluster.Root()
	if err != nil {
		return nil, err
	}
	p, port := &Program{}, 0
	if p.ConfigFile, err = c.WriteFile("config.yaml", config); err != nil {
		return nil, err
	}
	if serve {
		if port, err = cluster.FreePort(); err != nil {
			return nil, err
		}
		p.address = fmt.Sprint("127.0.0.1:", port)
	}
	args = append(args, configFlag, p.ConfigFile, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port))
	if p.Process, err = c.Exec(cluster.Command{Path: filepath.Join(root, path), Args: args, Dir: c.Dir}); err != nil {
		return nil, err
	}
	return p, nil
}

// Await is [cluster.Process.WaitUntil] with a time limit.
func (p *Program) Await(ctx context.Context, limit time.Duration, what string, check func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.WaitUntil(ctx, what, check)
}

// Run runs a client of the cluster from the repository's root, and returns its
// standard output. The client neither reads nor writes the user's own settings and caches.
func Run(ctx context.Context, c *cluster.Cluster, path string, args ...string) (string, error) {
	root, err := cluster.Root()
	if err != nil {
		return "", err
	}
	home := filepath.Join(c.Dir, "clients")
	process, err := c.Exec(cluster.Command{Path: filepath.Join(root, path), Args: args, Dir: root, Env: []string{
		"KUBECONFIG=" + c.Kubeconfig, "KUBECACHEDIR=" + home, "HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home,
	}})
	if err != nil {
		return "", err
	}
	return process.Result(ctx)
}
