//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"lifeboat.dev/lifeboat/test/cluster"
)

const grace = 10 * time.Second

// kind is a kind of workload, with one replica.
type kind struct {
	name string
	// exclusive is what the docs promise, stated here and not worked out from the pod.
	exclusive bool
	create    func(ctx context.Context, client kubernetes.Interface, namespace string, pod []cluster.PodOption) error
	pod       []cluster.PodOption
	// schedulingQuota puts it under Lifeboat's quota, and not under a ResourceQuota.
	schedulingQuota bool
}

const appName = "app"

func createDeployment(ctx context.Context, client kubernetes.Interface, namespace string, pod []cluster.PodOption) error {
	_, err := client.AppsV1().Deployments(namespace).Create(ctx, cluster.NewDeployment(namespace, appName, 1, pod...), metav1.CreateOptions{})
	return err
}

func createStatefulSet(ctx context.Context, client kubernetes.Interface, namespace string, pod []cluster.PodOption) error {
	_, err := client.AppsV1().StatefulSets(namespace).Create(ctx, cluster.NewStatefulSet(namespace, appName, 1, pod...), metav1.CreateOptions{})
	return err
}

func createJob(policy batchv1.PodReplacementPolicy) func(context.Context, kubernetes.Interface, string, []cluster.PodOption) error {
	return func(ctx context.Context, client kubernetes.Interface, namespace string, pod []cluster.PodOption) error {
		job := cluster.NewJob(namespace, appName, pod...)
		job.Spec.PodReplacementPolicy = &policy
		_, err := client.BatchV1().Jobs(namespace).Create(ctx, job, metav1.CreateOptions{})
		return err
	}
}

// createCronJob makes one whose run never finishes, so that the next is always overdue.
func createCronJob(ctx context.Context, client kubernetes.Interface, namespace string, pod []cluster.PodOption) error {
	job := cluster.NewJob(namespace, appName, pod...)
	job.Spec.BackoffLimit = new(int32(0))
	_, err := client.BatchV1().CronJobs(namespace).Create(ctx, &batchv1.CronJob{
		ObjectMeta: job.ObjectMeta,
		Spec:       batchv1.CronJobSpec{Schedule: "* * * * *", ConcurrencyPolicy: batchv1.ForbidConcurrent, JobTemplate: batchv1.JobTemplateSpec{Spec: job.Spec}},
	}, metav1.CreateOptions{})
	return err
}

// workload has a namespace of its own, whose quota it fills. It starts on a victim, and can move to a spare.
type workload struct {
	kind
	victim, namespace string
	// records is the directory that its containers write to.
	records string
}

const schedulingQuota = `
apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata: {name: full, namespace: %s}
spec: {hard: {pods: "1"}}
`

// startWorkloads starts each kind on each of these victims, and waits until all of them run.
func (b *testbed) startWorkloads(ctx context.Context, victims []string, kinds ...kind) (map[string][]workload, error) {
	if _, err := b.Kubectl(ctx, append([]string{"cordon"}, b.spares...)...); err != nil {
		return nil, err
	}
	byVictim := map[string][]workload{}
	for _, victim := range victims {
		for _, k := range kinds {
			namespace := victim + "-" + k.name
			w := workload{kind: k, victim: victim, namespace: namespace, records: filepath.Join(b.Dir, "records", namespace)}
			if err := b.create(ctx, w); err != nil {
				return nil, fmt.Errorf("creating %s: %w", namespace, err)
			}
			byVictim[victim] = append(byVictim[victim], w)
		}
	}
	for _, all := range byVictim {
		for _, w := range all {
			if _, err := w.waitFor(ctx, "to run", func(r runs) bool { return len(r.on(w.victim)) > 0 }); err != nil {
				return nil, err
			}
			if _, err := b.Kubectl(ctx, "wait", "--namespace", w.namespace, "pods", "--all", "--for=condition=Ready", "--timeout=2m"); err != nil {
				return nil, err
			}
		}
	}
	_, err := b.Kubectl(ctx, append([]string{"uncordon"}, b.spares...)...)
	return byVictim, err
}

func (b *testbed) create(ctx context.Context, w workload) error {
	if err := os.MkdirAll(w.records, 0o755); err != nil {
		return err
	}
	if err := b.CreateNamespace(ctx, w.namespace); err != nil {
		return err
	}
	pod := slices.Concat(w.pod, []cluster.PodOption{cluster.WithGrace(grace), w.record, onNodes(slices.Concat(b.spares, []string{w.victim}))})
	var err error
	if w.schedulingQuota {
		pod, err = append(pod, cluster.WithScheduler("lifeboat-scheduler")), b.ApplyYAML(ctx, fmt.Sprintf(schedulingQuota, w.namespace))
	} else {
		// Only the pod's removal frees this quota.
		err = b.CreateResourceQuota(ctx, cluster.NewResourceQuota(w.namespace, "full", map[corev1.ResourceName]string{"count/pods": "1"}))
	}
	if err != nil {
		return err
	}
	return w.create(ctx, b.Client, w.namespace, pod)
}

// record has the pod run the recorder.
func (w workload) record(pod *corev1.PodTemplateSpec) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "records", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: w.records}}}}
	pod.Spec.Containers = []corev1.Container{{
		Name: "main", Image: recorderImage, ImagePullPolicy: corev1.PullNever, Args: []string{"/records/$(NODE)"},
		Env:          []corev1.EnvVar{{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}}},
		VolumeMounts: []corev1.VolumeMount{{Name: "records", MountPath: "/records"}},
		Resources:    corev1.ResourceRequirements{Requests: cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceCPU: "50m"})},
	}}
}

func onNodes(names []string) cluster.PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: names}},
			}},
		}}}
	}
}

// waitFor waits until the workload's records show something, and returns them.
func (w workload) waitFor(ctx context.Context, what string, shown func(runs) bool) (all runs, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	err = cluster.Eventually(ctx, w.namespace+" "+what, func(context.Context) (bool, error) {
		all, err = readRuns(w.records)
		return err == nil && shown(all), err
	})
	return all, err
}

// waitMoved waits until a container of the workload has started on a spare.
func (w workload) waitMoved(ctx context.Context) (runs, error) {
	return w.waitFor(ctx, "to run on a spare node", func(r runs) bool { return len(r.off(w.victim)) > 0 })
}
