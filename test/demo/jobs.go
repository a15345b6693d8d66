package main

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	taskManagers = 2
	// These stand for Flink's default heartbeat time-out of 50 s, and for one that is tuned to 15 s.
	usualHeartbeat, tunedHeartbeat = 10 * time.Second, 3 * time.Second
	// retryInterval is 3 s in Flink.
	retryInterval = 500 * time.Millisecond

	noQuota         = "none"
	nativeQuota     = "ResourceQuota"
	schedulingQuota = "SchedulingQuota"
)

// job is one of the jobs that are compared. Its namespace has its name.
type job struct {
	name      string
	quotaKind string
	heartbeat time.Duration
	// helper is the program that should recover the job, if any.
	helper *launch.Program

	flink *cluster.FlinkJob
	// recovery is zero until the job has recovered.
	recovery time.Duration
}

func (d *demo) startJob(ctx context.Context, j *job) error {
	if err := d.CreateNamespace(ctx, j.name); err != nil {
		return err
	}
	if err := d.createQuota(ctx, j); err != nil {
		return err
	}
	options := cluster.FlinkOptions{
		Namespace: j.name, Name: "flink", Replicas: taskManagers,
		HeartbeatTimeout: j.heartbeat, RetryInterval: retryInterval,
		Pod: []cluster.PodOption{onePerNode},
		Log: d.timeline.flinkLog(j.name),
	}
	if j.quotaKind == schedulingQuota {
		options.Pod = append(options.Pod, cluster.WithScheduler("lifeboat-scheduler"))
	}
	var err error
	j.flink, err = d.StartFlinkJob(ctx, options)
	return err
}

// createQuota leaves room for the TaskManagers, and none to spare.
func (d *demo) createQuota(ctx context.Context, j *job) error {
	if j.quotaKind == noQuota {
		return nil
	}
	native := cluster.NewResourceQuota(j.name, "full", map[corev1.ResourceName]string{corev1.ResourceRequestsCPU: strconv.Itoa(taskManagers)})
	if j.quotaKind == nativeQuota {
		return d.CreateResourceQuota(ctx, native)
	}
	manifest, err := json.Marshal(v1alpha1.SchedulingQuota{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: schedulingQuota},
		ObjectMeta: native.ObjectMeta,
		Spec:       v1alpha1.SchedulingQuotaSpec{Hard: native.Spec.Hard},
	})
	if err != nil {
		return err
	}
	return d.ApplyYAML(ctx, string(manifest))
}

// onePerNode makes sure that every job loses exactly one TaskManager.
func onePerNode(pod *corev1.PodTemplateSpec) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}},
	}}
}

func (j *job) whole() bool { return len(j.flink.Running()) == taskManagers }

// waitRunning ends early, with the helper's output, if the helper has failed to start.
func (j *job) waitRunning(ctx context.Context) error {
	if j.helper == nil {
		return j.flink.WaitRunning(ctx)
	}
	return j.helper.WaitUntil(ctx, "job "+j.name+" to run", func(context.Context) (bool, error) {
		return j.whole() && !j.helper.Exited(), nil
	})
}
