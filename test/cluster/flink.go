package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FlinkOptions describes a [FlinkJob].
type FlinkOptions struct {
	Namespace, Name string
	// Replicas is the number of TaskManagers.
	Replicas int
	// HeartbeatTimeout is how long a TaskManager may be silent; Flink's own 50 s if zero.
	HeartbeatTimeout time.Duration
	// RetryInterval is the pause after a refused pod; Flink's own 3 s if zero.
	RetryInterval time.Duration
	// Pod shapes the TaskManagers: scheduler, node selector, grace period.
	Pod []PodOption
	// Log, if set, is told what the job does.
	Log func(message string)
}

// FlinkJob treats its pods as Flink's JobManager does in native Kubernetes mode.
// It owns them through its Deployment, with no ReplicaSet between. When one
// fails or falls silent, it deletes it and asks for another at once.
type FlinkJob struct {
	cluster *Cluster
	options FlinkOptions
	owner   metav1.OwnerReference
	cancel  context.CancelFunc
	done    chan struct{}

	// Only the job's goroutine uses these.
	created     int
	nextAttempt time.Time

	mu       sync.Mutex
	workers  []taskManager
	refusals int
}

type taskManager struct {
	pod       *corev1.Pod
	lastHeard time.Time // zero until it has registered
}

// StartFlinkJob starts a job, which runs until it or its namespace is removed.
func (c *Cluster) StartFlinkJob(ctx context.Context, options FlinkOptions) (*FlinkJob, error) {
	options.HeartbeatTimeout = cmp.Or(options.HeartbeatTimeout, 50*time.Second)
	options.RetryInterval = cmp.Or(options.RetryInterval, 3*time.Second)
	jobManager, err := c.CreateJobManagerDeployment(ctx, options.Namespace, options.Name)
	if err != nil {
		return nil, err
	}
	lifetime, cancel := context.WithCancel(c.lifetime)
	job := &FlinkJob{
		cluster: c, options: options, cancel: cancel, done: make(chan struct{}),
		owner: *metav1.NewControllerRef(jobManager, appsv1.SchemeGroupVersion.WithKind("Deployment")),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flinkJobs = append(c.flinkJobs, job)
	go job.run(lifetime)
	return job, nil
}

// CreateJobManagerDeployment creates the Deployment that owns a Flink job's
// TaskManagers. It has no replicas, since the JobManager runs outside the cluster.
func (c *Cluster) CreateJobManagerDeployment(ctx context.Context, namespace, name string) (*appsv1.Deployment, error) {
	deployment := NewDeployment(namespace, name, 0, flinkLabels("jobmanager"))
	deployment.Spec.Selector.MatchLabels = deployment.Spec.Template.Labels
	return c.Client.AppsV1().Deployments(namespace).Create(ctx, deployment, metav1.CreateOptions{})
}

func flinkLabels(component string) PodOption {
	return WithLabels(map[string]string{"type": "flink-native-kubernetes", "component": component})
}

// Running returns the TaskManagers that answer right now. It shrinks the moment
// a node dies, before the job itself has noticed.
func (j *FlinkJob) Running() []*corev1.Pod {
	j.mu.Lock()
	defer j.mu.Unlock()
	var pods []*corev1.Pod
	for _, worker := range j.workers {
		// The job would never miss a TaskManager that died before it was first heard from.
		if !worker.lastHeard.IsZero() && j.cluster.answers(worker.pod) {
			pods = append(pods, worker.pod)
		}
	}
	return pods
}

// WaitRunning waits until all TaskManagers answer.
func (j *FlinkJob) WaitRunning(ctx context.Context) error {
	return Eventually(ctx, "the TaskManagers of "+j.options.Name, func(context.Context) (bool, error) {
		if running := len(j.Running()); running != j.options.Replicas {
			return false, fmt.Errorf("%d of %d run, after %d refusals", running, j.options.Replicas, j.Refusals())
		}
		return true, nil
	})
}

// Refusals returns how many times admission has refused a TaskManager.
func (j *FlinkJob) Refusals() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.refusals
}

// Stop ends the JobManager and leaves its pods.
func (j *FlinkJob) Stop() {
	j.cancel()
	<-j.done
}

func (j *FlinkJob) run(ctx context.Context) {
	defer close(j.done)
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for workers := []taskManager(nil); ctx.Err() == nil; <-ticker.C {
		workers = j.replenish(ctx, j.survivors(ctx, workers))
		j.mu.Lock()
		j.workers = workers
		j.mu.Unlock()
	}
}

// survivors releases the TaskManagers that are lost, and returns the others.
func (j *FlinkJob) survivors(ctx context.Context, workers []taskManager) []taskManager {
	var kept []taskManager
	for _, worker := range workers {
		loss := j.check(ctx, &worker)
		if loss == "" || j.release(ctx, worker.pod) != nil {
			kept = append(kept, worker)
			continue
		}
		j.log("%s %s; asking for a replacement", worker.pod.Name, loss)
	}
	return kept
}

// check refreshes a TaskManager and says how it was lost, if it was.
func (j *FlinkJob) check(ctx context.Context, worker *taskManager) string {
	pod, err := j.cluster.fleet.pods.Pods(j.options.Namespace).Get(worker.pod.Name)
	if err != nil { // The cache may not have a new pod yet.
		pod, err = j.cluster.Client.CoreV1().Pods(j.options.Namespace).Get(ctx, worker.pod.Name, metav1.GetOptions{})
	}
	if err == nil {
		worker.pod = pod
	}
	switch {
	case apierrors.IsNotFound(err):
		return "is gone"
	case terminal(worker.pod):
		return "has failed"
	case j.cluster.answers(worker.pod):
		worker.lastHeard = time.Now()
	case !worker.lastHeard.IsZero() && time.Since(worker.lastHeard) > j.options.HeartbeatTimeout:
		return "missed its heartbeat"
	}
	return ""
}

func (j *FlinkJob) release(ctx context.Context, pod *corev1.Pod) error {
	return ignoreNotFound(j.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
}

func (j *FlinkJob) replenish(ctx context.Context, workers []taskManager) []taskManager {
	for len(workers) < j.options.Replicas && time.Now().After(j.nextAttempt) {
		pod, err := j.cluster.Client.CoreV1().Pods(j.options.Namespace).Create(ctx, j.nextPod(), metav1.CreateOptions{})
		if err != nil {
			j.backOff(err)
			break
		}
		workers = append(workers, taskManager{pod: pod})
	}
	return workers
}

func (j *FlinkJob) backOff(err error) {
	j.nextAttempt = time.Now().Add(j.options.RetryInterval)
	if apierrors.IsForbidden(err) {
		j.log("refused: %v", err)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.refusals++
	}
}

func (j *FlinkJob) nextPod() *corev1.Pod {
	j.created++
	options := slices.Concat([]PodOption{flinkLabels("taskmanager"), WithEmptyDir()}, j.options.Pod)
	pod := NewPod(j.options.Namespace, j.options.Name, options...)
	pod.Name = fmt.Sprintf("%s-taskmanager-1-%d", j.options.Name, j.created)
	pod.OwnerReferences = []metav1.OwnerReference{j.owner}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return pod
}

func (j *FlinkJob) log(format string, args ...any) {
	if j.options.Log != nil {
		j.options.Log(fmt.Sprintf(format, args...))
	}
}
