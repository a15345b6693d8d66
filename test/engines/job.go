package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	// workers is the number of TaskManagers or executors in docs/examples.
	workers = 2
	// master names the pod of the JobManager or driver.
	master = "master"
)

// engine is what differs between Flink and Spark.
type engine interface {
	// prepare writes the job's settings, and returns the master's command.
	prepare(ctx context.Context, j *job) ([]string, error)
	// busyWorkers names the pods on which the engine believes its tasks run.
	// It fails unless all tasks do.
	busyWorkers(ctx context.Context, j *job) ([]string, error)
	// settle waits until the job has state worth recovering.
	settle(ctx context.Context, j *job) error
	// countedFailures is how many failures the engine has held against the
	// application so far.
	countedFailures(j *job) int
}

// job is a scenario's running application. Its namespace and its zone have the
// scenario's name.
type job struct {
	scenario
	bed        *testbed
	engine     engine
	master     *cluster.Process
	nodesAdded int
}

func (b *testbed) startJob(ctx context.Context, s scenario) (*job, error) {
	j := &job{scenario: s, bed: b, engine: s.newEngine()}
	if err := errors.Join(os.MkdirAll(b.confDir(s.name), 0o700), b.CreateNamespace(ctx, s.name)); err != nil {
		return nil, err
	}
	for range workers + 1 {
		if err := j.addNode(ctx); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(j.applyQuota(ctx), j.startMaster(ctx)); err != nil {
		return nil, err
	}
	if _, err := j.waitBusy(ctx); err != nil {
		return nil, err
	}
	return j, j.startBacklog(ctx)
}

// addNode adds a small node, so that the scheduler spreads the workers out.
func (j *job) addNode(ctx context.Context) error {
	j.nodesAdded++
	labels := cluster.Zone(j.name)
	labels[deschedulerLabel] = strconv.FormatBool(j.help == deschedulerHelp)
	capacity := cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceCPU: "4", corev1.ResourceMemory: "4Gi"})
	_, err := j.bed.AddNode(ctx, fmt.Sprintf("%s-%d", j.name, j.nodesAdded), labels, capacity)
	return err
}

func (j *job) applyQuota(ctx context.Context) error {
	if j.quota == "" {
		return nil
	}
	if _, err := j.bed.Kubectl(ctx, "apply", "--namespace", j.name, "--filename", j.bed.example(j.quota)); err != nil {
		return err
	}
	if j.help == schedulerHelp {
		return j.enforceQuota(ctx)
	}
	_, err := j.bed.Kubectl(ctx, "wait", "--namespace", j.name, "--filename", j.bed.example(j.quota), "--for=jsonpath={.status.used}")
	return err
}

// enforceQuota waits until admission sends the namespace's pods to Lifeboat's scheduler.
func (j *job) enforceQuota(ctx context.Context) error {
	if _, err := j.bed.Kubectl(ctx, "label", "namespace", j.name, "lifeboat.dev/enforce-quota=true"); err != nil {
		return err
	}
	return cluster.Eventually(ctx, "the admission policy to act", func(ctx context.Context) (bool, error) {
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		pod, err := j.bed.Client.CoreV1().Pods(j.name).Create(ctx, cluster.NewPod(j.name, "probe"), dryRun)
		return err == nil && pod.Spec.SchedulerName == "lifeboat-scheduler", err
	})
}

func (j *job) startMaster(ctx context.Context) error {
	kubeconfig, err := j.authorize(ctx)
	if err != nil {
		return err
	}
	command, err := j.engine.prepare(ctx, j)
	if err != nil {
		return err
	}
	pod := cluster.NewPod(j.name, master, cluster.WithNodeSelector(cluster.Zone(masterZone)))
	pod.Spec.Containers[0].Args = command
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KUBECONFIG", Value: kubeconfig}}
	if _, err := j.bed.Client.CoreV1().Pods(j.name).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	running, err := j.bed.WaitRunning(ctx, j.name, master, 1)
	if err != nil {
		return err
	}
	j.master = j.bed.Kubelet(masterZone).Process(&running[0])
	j.bed.logged[j.name] = j.master
	return nil
}

// authorize gives the master the role that both engines' manuals suggest, and
// returns its kubeconfig.
func (j *job) authorize(ctx context.Context) (string, error) {
	_, err := j.bed.Client.RbacV1().RoleBindings(j.name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: master},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: j.name, Name: master}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return j.bed.ServiceAccountKubeconfig(ctx, j.name, master)
}

// writeSettings writes the scenario's example files, followed by what it takes
// to run the engine on this machine.
func (j *job) writeSettings(name string, local []string) error {
	var content []byte
	for _, file := range j.settings {
		example, err := os.ReadFile(j.bed.example(file))
		if err != nil {
			return err
		}
		content = append(content, example...)
	}
	content = append(content, strings.Join(local, "\n")+"\n"...)
	return os.WriteFile(filepath.Join(j.bed.confDir(j.name), name), content, 0o600)
}

// busy returns the workers if all tasks run, and on live nodes. An engine goes
// on believing in a dead worker's tasks until it misses a heartbeat.
func (j *job) busy(ctx context.Context) ([]*corev1.Pod, error) {
	names, err := j.engine.busyWorkers(ctx, j)
	if err != nil {
		return nil, err
	}
	if len(names) != workers {
		return nil, fmt.Errorf("tasks run on %v; want %d workers", names, workers)
	}
	var pods []*corev1.Pod
	for _, name := range names {
		pod, err := j.bed.Client.CoreV1().Pods(j.name).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if node := j.bed.Kubelet(pod.Spec.NodeName); node == nil || !node.Runs(pod) {
			return nil, fmt.Errorf("worker %s is dead", name)
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

func (j *job) waitBusy(ctx context.Context) (pods []*corev1.Pod, err error) {
	err = j.poll(ctx, "all tasks to run", func(ctx context.Context) (err error) {
		pods, err = j.busy(ctx)
		return err
	})
	return pods, err
}

func jobJar(class string) string { return filepath.Join(os.Getenv("JOB_DIR"), class+".jar") }
