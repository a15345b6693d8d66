//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
)

const (
	// lifeboatArchive is where hack/test-nodes.sh has hack/image.sh put the image.
	lifeboatArchive = ".cache/nodes/lifeboat.tar"

	lifeboatNamespace = "lifeboat-system"
	// Lifeboat runs on the two nodes with this label, which never fail.
	lifeboatLabel = "test.lifeboat.dev/lifeboat"
)

// testbed is a cluster of real nodes with the chart installed.
type testbed struct {
	*realnode.Cluster
	// victims are the nodes that fail, by name. The spares take their pods.
	victims map[string]*realnode.Node
	spares  []string
	logDir  string
}

// withTestbed has as many spares as victims, so that the brake stays off, and two at least.
func withTestbed(ctx context.Context, logDir string, victims, helmFlags []string, use func(*testbed) error) (err error) {
	c, err := realnode.Start(ctx, logDir)
	if err != nil {
		return err
	}
	b := &testbed{Cluster: c, victims: map[string]*realnode.Node{}, logDir: logDir}
	defer func() { err = errors.Join(err, b.saveLogs(ctx), c.Close()) }()
	for i := range max(2, len(victims)) {
		b.spares = append(b.spares, fmt.Sprint("spare-", i))
	}
	if err := b.addNodes(ctx, victims); err != nil {
		return err
	}
	if err := b.install(ctx, helmFlags); err != nil {
		return err
	}
	return use(b)
}

func (b *testbed) addNodes(ctx context.Context, victims []string) error {
	image, err := recorderArchive()
	if err != nil {
		return err
	}
	recorder, err := b.WriteFile("recorder.tar", image)
	if err != nil {
		return err
	}
	names := slices.Concat(b.spares, victims)
	log.Printf("Booting %d nodes", len(names))
	nodes := make([]*realnode.Node, len(names))
	group, booting := errgroup.WithContext(ctx)
	for i, name := range names {
		images := realnode.Images{Archives: []string{recorder}, Sandbox: recorderImage}
		if i < 2 {
			images.Archives = append(images.Archives, lifeboatArchive)
		}
		group.Go(func() (err error) {
			nodes[i], err = b.AddNode(booting, name, images)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, node := range nodes[len(b.spares):] {
		b.victims[node.Name] = node
	}
	_, err = b.Kubectl(ctx, "label", "node", b.spares[0], b.spares[1], lifeboatLabel+"=true")
	return err
}

// install installs both halves from the image, and has Lifeboat check itself.
func (b *testbed) install(ctx context.Context, helmFlags []string) error {
	log.Print("Installing the chart")
	_, err := launch.Run(ctx, b.Cluster.Cluster, launch.Helm, append([]string{
		"install", "lifeboat", "manifests/chart", "--namespace", lifeboatNamespace, "--create-namespace", "--wait", "--timeout=3m",
		"--set-json", fmt.Sprintf(`nodeSelector={%q: "true"}`, lifeboatLabel),
	}, helmFlags...)...)
	if err != nil {
		return err
	}
	// The replicas may be available a moment before one leads.
	return cluster.Eventually(ctx, "kubectl lifeboat check to pass", func(ctx context.Context) (bool, error) {
		_, err := b.lifeboat(ctx, "check")
		return true, err
	})
}

// lifeboat runs kubectl lifeboat.
func (b *testbed) lifeboat(ctx context.Context, args ...string) (string, error) {
	return launch.Run(ctx, b.Cluster.Cluster, launch.CLI, args...)
}

// saveLogs puts the logs of Lifeboat's pods, and the cluster's pods and Events, beside the nodes' logs.
func (b *testbed) saveLogs(ctx context.Context) error {
	state, stateErr := b.Kubectl(context.WithoutCancel(ctx), "get", "nodes,pods,events", "--all-namespaces", "--output=wide")
	errs := []error{stateErr, os.WriteFile(filepath.Join(b.logDir, "cluster.txt"), []byte(state), 0o644)}
	logs, _ := filepath.Glob(filepath.Join(b.Dir, "nodes", "*", "log", "pods", lifeboatNamespace+"_*", "*", "*.log")) // The pattern is valid.
	for _, path := range logs {
		content, err := os.ReadFile(path)
		container := filepath.Dir(path)
		node := filepath.Base(filepath.Join(container, "..", "..", "..", ".."))
		name := fmt.Sprintf("%s-%s-%s", node, filepath.Base(container), filepath.Base(path))
		errs = append(errs, err, os.WriteFile(filepath.Join(b.logDir, name), content, 0o644))
	}
	return errors.Join(errs...)
}
