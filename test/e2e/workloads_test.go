package e2e

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	forceRemove   = "lifeboat.dev/force-remove"
	shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"
)

var (
	create   = metav1.CreateOptions{}
	optedIn  = cluster.WithAnnotation(forceRemove, "true")
	optedOut = cluster.WithAnnotation(forceRemove, "false")
)

// singleWriter makes a pod exclusive without any other object.
func singleWriter(pod *corev1.PodTemplateSpec) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "disk", VolumeSource: corev1.VolumeSource{
		RBD: &corev1.RBDVolumeSource{CephMonitors: []string{"monitor.invalid"}, RBDImage: pod.Labels[cluster.AppLabel]},
	}})
}

// evictable lets DefaultEvictor accept a pod that has no owner.
var evictable = cluster.WithAnnotation("descheduler.alpha.kubernetes.io/evict", "")

func tolerating(seconds *int64) cluster.PodOption {
	return cluster.WithToleration(corev1.Toleration{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds,
	})
}

// onVictim starts pods on the victim, and lets their replacements go elsewhere in the zone.
func (w *world) onVictim(options ...cluster.PodOption) []cluster.PodOption {
	return append([]cluster.PodOption{cluster.WithNodeSelector(cluster.Zone(w.zone)), cluster.PreferNode(w.victim.Name)}, options...)
}

func (w *world) running(app string, count int) []*corev1.Pod {
	w.Helper()
	pods, err := w.WaitRunning(w.ctx, w.namespace, app, count)
	w.must(err)
	pointers := make([]*corev1.Pod, len(pods))
	for i := range pods {
		pointers[i] = &pods[i]
	}
	return pointers
}

// runningOnVictim waits for a workload's only pod.
func (w *world) runningOnVictim(app string) *corev1.Pod {
	w.Helper()
	pod := w.running(app, 1)[0]
	if pod.Spec.NodeName != w.victim.Name {
		w.Fatalf("pod %s started on %s", pod.Name, pod.Spec.NodeName)
	}
	return pod
}

func (w *world) createPod(name string, options ...cluster.PodOption) *corev1.Pod {
	w.Helper()
	pod, err := w.CreatePod(w.ctx, cluster.NewPod(w.namespace, name, options...))
	w.must(err)
	return pod
}

// pod runs a pod with no owner, on the victim unless an option says otherwise.
func (w *world) pod(name string, options ...cluster.PodOption) *corev1.Pod {
	w.Helper()
	w.createPod(name, append([]cluster.PodOption{cluster.OnNode(w.victim.Name), evictable}, options...)...)
	return w.running(name, 1)[0]
}

func (w *world) deployment(name string, options ...cluster.PodOption) *corev1.Pod {
	w.Helper()
	_, err := w.Client.AppsV1().Deployments(w.namespace).Create(w.ctx, cluster.NewDeployment(w.namespace, name, 1, w.onVictim(options...)...), create)
	w.must(err)
	return w.runningOnVictim(name)
}

func (w *world) statefulSet(name string, options ...cluster.PodOption) *corev1.Pod {
	w.Helper()
	_, err := w.Client.AppsV1().StatefulSets(w.namespace).Create(w.ctx, cluster.NewStatefulSet(w.namespace, name, 1, w.onVictim(options...)...), create)
	w.must(err)
	return w.runningOnVictim(name)
}

func (w *world) job(job *batchv1.Job) *corev1.Pod {
	w.Helper()
	_, err := w.Client.BatchV1().Jobs(w.namespace).Create(w.ctx, job, create)
	w.must(err)
	return w.runningOnVictim(job.Name)
}

// waitingJob is replaced only once its pod has stopped, and spends no retry on a disruption.
func (w *world) waitingJob(name string, options ...cluster.PodOption) *corev1.Pod {
	w.Helper()
	job := cluster.NewJob(w.namespace, name, w.onVictim(options...)...)
	job.Spec.BackoffLimit, job.Spec.PodReplacementPolicy = ptr.To[int32](0), ptr.To(batchv1.Failed)
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:          batchv1.PodFailurePolicyActionIgnore,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}}}
	return w.job(job)
}

func (w *world) flink(replicas int, options ...cluster.PodOption) *cluster.FlinkJob {
	w.Helper()
	job, err := w.StartFlinkJob(w.ctx, cluster.FlinkOptions{
		Namespace: w.namespace, Name: "flink", Replicas: replicas,
		HeartbeatTimeout: 2 * time.Second, RetryInterval: 200 * time.Millisecond,
		Pod: w.onVictim(append(options, cluster.WithGrace(time.Hour))...),
	})
	w.must(err)
	w.must(job.WaitRunning(w.ctx))
	return job
}

func (w *world) nativeQuota(resource corev1.ResourceName, limit string) {
	w.Helper()
	w.must(w.CreateResourceQuota(w.ctx, cluster.NewResourceQuota(w.namespace, "native", map[corev1.ResourceName]string{resource: limit})))
}

// fillingQuota runs a Deployment's pod on a node, in a namespace whose quota has no room for a second.
func (w *world) fillingQuota(node *cluster.Kubelet) *corev1.Pod {
	w.Helper()
	in := w.inNewNamespace()
	in.victim = node
	pod := in.deployment("worker")
	in.nativeQuota("count/pods", "1")
	return pod
}

// expectReplaced waits until the replacement of each pod runs.
func (w *world) expectReplaced(pods ...*corev1.Pod) {
	w.Helper()
	w.awaitGone(pods...)
	for _, pod := range pods {
		_, err := w.WaitRunning(w.ctx, pod.Namespace, pod.Labels[cluster.AppLabel], 1)
		w.must(err)
	}
}

func (w *world) nativeUse(resource corev1.ResourceName) int64 {
	w.Helper()
	quota, err := w.Client.CoreV1().ResourceQuotas(w.namespace).Get(w.ctx, "native", metav1.GetOptions{})
	w.must(err)
	used := quota.Status.Used[resource]
	return used.Value()
}

// terminate deletes pods gracefully, which on a down node leaves them Terminating.
func (w *world) terminate(pods ...*corev1.Pod) {
	w.Helper()
	for _, pod := range pods {
		w.must(w.Client.CoreV1().Pods(pod.Namespace).Delete(w.ctx, pod.Name, metav1.DeleteOptions{}))
	}
}

func (w *world) awaitTerminating(pods ...*corev1.Pod) {
	w.Helper()
	for _, pod := range pods {
		w.eventually("pod "+pod.Name+" to be terminating", func() bool {
			now := w.current(pod)
			if now == nil {
				w.Fatalf("pod %s is gone", pod.Name)
			}
			return now.DeletionTimestamp != nil
		})
	}
}

func (w *world) pods() []corev1.Pod {
	w.Helper()
	list, err := w.Client.CoreV1().Pods(w.namespace).List(w.ctx, metav1.ListOptions{})
	w.must(err)
	return list.Items
}

func boundTo(node *cluster.Kubelet, pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
}
