package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// commandAnnotation gives a shell command that the shared cluster runs for a pod.
const commandAnnotation = "test.lifeboat.dev/command"

var shared *cluster.Cluster

func TestMain(m *testing.M) {
	run := m.Run
	options := cluster.Options{Runtime: shellRuntime}
	if os.Getenv(victimEnv) != "" {
		run = waitToBeKilled
		options = cluster.Options{NoControllerManager: true, NoScheduler: true}
	}
	var err error
	code := 0
	if shared, err = cluster.Start(context.Background(), options); err == nil {
		code = run()
		err = shared.Stop(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func shellRuntime(pod *corev1.Pod) (*cluster.Command, error) {
	if script, ok := pod.Annotations[commandAnnotation]; ok {
		return &cluster.Command{Path: "sh", Args: []string{"-c", script}}, nil
	}
	return nil, nil
}

// scene is one test's share of the cluster: a namespace, and two nodes in a zone
// of the same name.
type scene struct {
	name          string
	first, second *cluster.Kubelet
}

func newScene(t *testing.T, name string) scene {
	t.Helper()
	first, firstErr := shared.AddNode(t.Context(), name+"-1", cluster.Zone(name), nil)
	second, secondErr := shared.AddNode(t.Context(), name+"-2", cluster.Zone(name), nil)
	must(t, errors.Join(firstErr, secondErr, shared.CreateNamespace(t.Context(), name)))
	t.Cleanup(func() {
		must(t, errors.Join(shared.RemoveNamespace(t.Context(), name), first.Remove(t.Context()), second.Remove(t.Context())))
	})
	return scene{name: name, first: first, second: second}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
