// Package e2e runs the real programs against a real control plane.
//
// Most tests share one cluster. Each has a zone of nodes and a namespace to
// itself, and gives the descheduler a policy that selects only that zone. Tests
// that run a scheduler of their own take turns on a few bare clusters. The time
// that go test reports for a test includes the wait for its turn.
//
// A test here shows what only real programs can. The variants of a case belong
// on the fake cluster of internal/recovery, or in pkg/verdict.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"testing"

	"lifeboat.dev/lifeboat/test/cluster"
)

const crdManifest = "manifests/crd/lifeboat.dev_schedulingquotas.yaml"

var (
	shared *cluster.Cluster
	// emulation has the flags that every scheduler needs on this control plane.
	emulation []string
)

func TestMain(m *testing.M) {
	if err := runWithCluster(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithCluster(m *testing.M) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// The clusters limit how many tests run at once. Under Go's limit, a test that waits for
	// one cluster would keep the others idle. A -parallel on the command line still applies.
	if err := flag.Set("test.parallel", "1000"); err != nil {
		return err
	}
	if err := cluster.BuildPrograms(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clusters.stop(ctx)) }()
	if shared, err = clusters.start(ctx, cluster.Options{}); err != nil {
		return err
	}
	// Kubernetes taints no node while every zone is down.
	if _, err := shared.AddNode(ctx, "bystander", cluster.Zone("bystander"), nil); err != nil {
		return err
	}
	if err := shared.Apply(ctx, crdManifest); err != nil {
		return err
	}
	if emulation, err = cluster.EmulationFlags(); err != nil {
		return err
	}
	// With no config file, as a user would first try it.
	if _, err := shared.Run("lifeboat-scheduler", append([]string{"--kubeconfig", shared.Kubeconfig, "--secure-port=0"}, emulation...)...); err != nil {
		return err
	}
	code := make(chan int, 1)
	go func() { code <- m.Run() }()
	select {
	case <-ctx.Done():
		return errors.New("interrupted")
	case c := <-code:
		if c != 0 {
			return errors.New("tests failed")
		}
		return nil
	}
}
