package install_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// tenant is the namespace of the workloads.
const tenant = "tenant"

// site is a cluster of one test's own, since a release spans the whole of it.
type site struct {
	*cluster.Cluster
	runtime *podRuntime
}

func newSite(t *testing.T) site {
	t.Helper()
	return newSiteWith(t, cluster.Options{})
}

func newSiteWith(t *testing.T, options cluster.Options) site {
	t.Helper()
	must(t, cluster.TrackSources())
	runtime := &podRuntime{logDir: t.TempDir()}
	options.Runtime = func(pod *corev1.Pod) (*cluster.Command, error) { return runtime.command(t.Context(), pod) }
	c, err := cluster.Start(t.Context(), options)
	must(t, err)
	runtime.cluster = c // No pod can start before the test adds a node.
	t.Cleanup(func() {
		if t.Failed() {
			runtime.dumpLogs(t)
		}
		must(t, c.Stop(t.Context()))
	})
	must(t, c.CreateNamespace(t.Context(), tenant))
	return site{Cluster: c, runtime: runtime}
}

func (s site) addNodes(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := s.AddNode(t.Context(), name, nil, nil)
		must(t, err)
	}
}

func (s site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := s.Kubectl(t.Context(), args...)
	must(t, err)
	return output
}

func (s site) helm(t *testing.T, args ...string) {
	t.Helper()
	_, err := helm(t, append(args, "--kubeconfig="+s.Kubeconfig)...)
	must(t, err)
}

// install installs the chart where only pods that meet the restricted Pod
// Security level are admitted.
func (s site) install(t *testing.T, flags ...string) {
	t.Helper()
	s.installChart(t, chart, flags...)
}

func (s site) installChart(t *testing.T, chart string, flags ...string) {
	t.Helper()
	must(t, s.CreateNamespace(t.Context(), namespace))
	s.kubectl(t, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	s.helm(t, append([]string{"install", release, chart}, flags...)...)
	must(t, s.WaitForCRDs(t.Context()))
}

// waitPods waits until count pods of a half are running, and returns them.
func (s site) waitPods(t *testing.T, half string, count int) []corev1.Pod {
	t.Helper()
	var running []corev1.Pod
	must(t, cluster.Eventually(t.Context(), fmt.Sprintf("%d %s pods", count, half), func(ctx context.Context) (bool, error) {
		pods, err := s.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: componentLabel + "=" + half})
		if err != nil {
			return false, err
		}
		running = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !cluster.PodReady(&pod) })
		return len(running) == count, nil
	}))
	return running
}

// waitRollout waits until a half has count pods, all of them running its latest template, and returns them.
func (s site) waitRollout(t *testing.T, half string, count int) []corev1.Pod {
	t.Helper()
	s.kubectl(t, "rollout", "status", "--namespace", namespace, "--timeout=2m", "deployment/"+release+"-"+half)
	return s.waitPods(t, half, count) // The rollout does not wait for old pods to go.
}

// waitLeader waits until one of a half's pods holds the release's Lease, and returns it.
func (s site) waitLeader(t *testing.T, half string, pods []corev1.Pod) corev1.Pod {
	t.Helper()
	// Local processes share a host name, so the Lease does not say which pod holds it.
	acquired := fmt.Sprintf(`"Successfully acquired lease" lock="%s/%s-%s"`, namespace, release, half)
	leader := -1
	must(t, cluster.Eventually(t.Context(), "a leading "+half, func(context.Context) (bool, error) {
		leader = slices.IndexFunc(pods, func(pod corev1.Pod) bool { return strings.Contains(s.runtime.log(pod.Name), acquired) })
		return leader >= 0, nil
	}))
	return pods[leader]
}

func (s site) getPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	current, err := s.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
	must(t, err)
	return current
}

// waitDeletionAsked waits until a pod is terminating or gone.
func (s site) waitDeletionAsked(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	must(t, cluster.Eventually(t.Context(), pod.Name+" to be deleted", func(ctx context.Context) (bool, error) {
		current, err := s.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return err == nil && current.DeletionTimestamp != nil, err
	}))
}

func (s site) waitGone(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	must(t, cluster.Eventually(t.Context(), pod.Name+" to go", func(ctx context.Context) (bool, error) {
		_, err := s.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	}))
}

// waitRefused creates a pod, and waits until its scheduler refuses it with this text.
func (s site) waitRefused(t *testing.T, pod *corev1.Pod, text string) {
	t.Helper()
	_, err := s.CreatePod(t.Context(), pod)
	must(t, err)
	must(t, cluster.Eventually(t.Context(), fmt.Sprintf("%s to be refused with %q", pod.Name, text), func(ctx context.Context) (bool, error) {
		current, err := s.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		for _, condition := range current.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse && strings.Contains(condition.Message, text) {
				return true, nil
			}
		}
		return false, fmt.Errorf("its node is %q and its conditions are %v", current.Spec.NodeName, current.Status.Conditions)
	}))
}

// limitToOneCPU gives the tenant a SchedulingQuota, and waits until a scheduler has taken it up.
func (s site) limitToOneCPU(t *testing.T) {
	t.Helper()
	must(t, s.ApplyYAML(t.Context(), oneCPUQuota))
	s.kubectl(t, "wait", "--namespace", tenant, "--timeout=2m", "schedulingquota/strict", "--for=condition=Observed")
}

// startFlink starts a job of one TaskManager, and returns it with that pod.
func (s site) startFlink(t *testing.T, options cluster.FlinkOptions) (*cluster.FlinkJob, *corev1.Pod) {
	t.Helper()
	options.Namespace, options.Name, options.Replicas = tenant, "flink", 1
	job, err := s.StartFlinkJob(t.Context(), options)
	must(t, err)
	must(t, job.WaitRunning(t.Context()))
	return job, job.Running()[0]
}

// limitPods gives the tenant a native quota that only a removal frees.
func (s site) limitPods(t *testing.T, count string) {
	t.Helper()
	quota := cluster.NewResourceQuota(tenant, "full", map[corev1.ResourceName]string{"count/pods": count})
	must(t, s.CreateResourceQuota(t.Context(), quota))
}
