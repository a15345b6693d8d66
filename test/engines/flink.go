package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	flinkClusterID = "flink"
	// flinkJobID is fixed, so that the job's address is known before it starts.
	flinkJobID = "0123456789abcdef0123456789abcdef"
)

// flink is an application cluster in native Kubernetes mode.
type flink struct {
	jobURL string
}

func newFlink() engine { return &flink{} }

func (f *flink) prepare(ctx context.Context, j *job) ([]string, error) {
	rpcPort, rpcErr := cluster.FreePort()
	restPort, restErr := cluster.FreePort()
	_, ownerErr := j.bed.CreateJobManagerDeployment(ctx, j.name, flinkClusterID)
	if err := errors.Join(rpcErr, restErr, ownerErr); err != nil {
		return nil, err
	}
	f.jobURL = fmt.Sprintf("http://%s:%d/jobs/%s", loopback, restPort, flinkJobID)
	settings := []string{
		"execution.target: kubernetes-application",
		"execution.checkpointing.dir: file://" + filepath.Join(j.bed.workDir(j.name), "checkpoints"),
		"pipeline.jars: local://" + jobJar("FlinkJob"),
		"$internal.application.main: FlinkJob",
		"$internal.pipeline.job-id: " + flinkJobID,
		"kubernetes.cluster-id: " + flinkClusterID,
		"kubernetes.namespace: " + j.name,
		fmt.Sprintf("kubernetes.taskmanager.node-selector: %s:%s", corev1.LabelTopologyZone, j.name),
		fmt.Sprint("jobmanager.rpc.port: ", rpcPort),
		fmt.Sprint("rest.port: ", restPort),
		"taskmanager.rpc.port: 6122",
		"web.refresh-interval: 100ms", // How stale the REST API's answers may be.
	}
	for _, key := range []string{
		"jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address", "taskmanager.host", "taskmanager.bind-host",
	} {
		settings = append(settings, key+": "+loopback)
	}
	return []string{"kubernetes-jobmanager.sh"}, j.writeSettings("config.yaml", settings)
}

// busyWorkers looks at each task, because the job's own state says RUNNING
// while none of them does.
func (f *flink) busyWorkers(ctx context.Context, _ *job) ([]string, error) {
	details, err := getJSON[flinkJob](ctx, f.jobURL)
	if err != nil {
		return nil, err
	}
	pods := sets.New[string]()
	for _, vertex := range details.Vertices {
		tasks, err := getJSON[flinkVertex](ctx, f.jobURL+"/vertices/"+vertex.ID)
		if err != nil {
			return nil, err
		}
		for _, task := range tasks.Subtasks {
			if task.Status != "RUNNING" {
				return nil, fmt.Errorf("a task is %s", task.Status)
			}
			pods.Insert(task.TaskManager)
		}
	}
	return sets.List(pods), nil
}

// settle waits for a new checkpoint, which also proves that data flows again.
func (f *flink) settle(ctx context.Context, j *job) error {
	before, err := getJSON[flinkCheckpoints](ctx, f.jobURL+"/checkpoints")
	if err != nil {
		return err
	}
	return j.poll(ctx, "a checkpoint", func(ctx context.Context) error {
		now, err := getJSON[flinkCheckpoints](ctx, f.jobURL+"/checkpoints")
		if err == nil && now.Counts.Completed == before.Counts.Completed {
			return errors.New("none has completed")
		}
		return err
	})
}

// countedFailures is zero, since a job that checkpoints restarts without limit.
func (*flink) countedFailures(*job) int { return 0 }

type flinkJob struct {
	Vertices []struct {
		ID string `json:"id"`
	} `json:"vertices"`
}

type flinkVertex struct {
	Subtasks []struct {
		Status string `json:"status"`
		// TaskManager is the pod's name.
		TaskManager string `json:"taskmanager-id"`
	} `json:"subtasks"`
}

type flinkCheckpoints struct {
	Counts struct {
		Completed int `json:"completed"`
	} `json:"counts"`
}

func getJSON[T any](ctx context.Context, url string) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("GET %s: %s", url, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
