package cluster_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestAPIServerRestartsWithItsDataAndStopLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c, err := cluster.Start(ctx, cluster.Options{NoControllerManager: true, NoScheduler: true})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.CreateNamespace(ctx, "kept"))

	c.StopAPIServer()
	if _, err := c.Client.CoreV1().Namespaces().Get(ctx, "kept", metav1.GetOptions{}); err == nil {
		t.Fatal("a stopped API server answered")
	}
	must(t, c.StartAPIServer(ctx))
	_, err = c.Client.CoreV1().Namespaces().Get(ctx, "kept", metav1.GetOptions{})
	must(t, err)

	must(t, c.Stop(ctx))
	if _, err := os.Stat(c.Dir); !errors.Is(err, os.ErrNotExist) || !c.APIServer().Exited() {
		t.Errorf("after Stop, the directory gives %v and the API server's Exited is %t", err, c.APIServer().Exited())
	}
}

func TestRemoveNamespaceLeavesNoOrphanOnADeadNode(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newScene(t, "teardown")
	onNode, create := cluster.OnNode(s.first.Name), metav1.CreateOptions{}
	_, deploymentErr := shared.Client.AppsV1().Deployments(s.name).Create(ctx, cluster.NewDeployment(s.name, "web", 2, onNode), create)
	_, setErr := shared.Client.AppsV1().StatefulSets(s.name).Create(ctx, cluster.NewStatefulSet(s.name, "db", 2, onNode), create)
	_, jobErr := shared.Client.BatchV1().Jobs(s.name).Create(ctx, cluster.NewJob(s.name, "batch", onNode), create)
	must(t, errors.Join(deploymentErr, setErr, jobErr))
	for app, count := range map[string]int{"web": 2, "db": 2, "batch": 1} {
		_, err := shared.WaitRunning(ctx, s.name, app, count)
		must(t, err)
	}

	s.first.Kill()
	must(t, shared.RemoveNamespace(ctx, s.name))
	left, err := shared.Kubectl(ctx, "get", "pods,replicasets,deployments,statefulsets,jobs", "--namespace", s.name, "--output", "name")
	if err != nil || left != "" {
		t.Errorf("left behind: %q, %v", left, err)
	}
}

func TestApplyWaitsForCustomResources(t *testing.T) {
	t.Parallel()
	must(t, shared.ApplyYAML(t.Context(), `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: oars.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Oar, plural: oars}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`))
	must(t, shared.Client.Discovery().RESTClient().Get().AbsPath("/apis/example.com/v1/oars").Do(t.Context()).Error())
}

func TestProcessReportsOutputAndExitCode(t *testing.T) {
	t.Parallel()
	process, err := shared.Exec(cluster.Command{Path: "sh", Args: []string{"-c", "cat; echo oops >&2; exit 3"}, Stdin: strings.NewReader("hello")})
	must(t, err)
	code, err := process.Wait(t.Context())
	if err != nil || code != 3 || process.Stdout() != "hello" || process.Stderr() != "oops\n" {
		t.Errorf("got code %d, error %v, output %q", code, err, process.Output())
	}
	if err := process.WaitOutput(t.Context(), "never printed"); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("waiting on a dead process gave %v; want its last words", err)
	}
}
