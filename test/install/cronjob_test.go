package install_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	cronJob     = release + "-descheduler"
	noScheduler = "--set=scheduler.enabled=false"
	// yearly keeps the CronJob from starting runs that a test did not ask for.
	yearly = "--set=schedule=@yearly"
)

// demandingPolicy needs every optional permission but the metrics API's.
const demandingPolicy = `
deschedulerPolicy:
  profiles:
    - name: demanding
      pluginConfig:
        - name: DefaultEvictor
          args:
            nodeFit: true
            priorityThreshold: {name: system-cluster-critical}
            namespaceLabelSelector: {matchLabels: {kubernetes.io/metadata.name: tenant}}
            podProtections: {extraEnabled: [PodsWithPVC]}
        - name: RemovePodsFromNotReadyNodes
          args: {removeFinalizers: [example.com/keep], taintOutOfService: true}
        - name: PodLifeTime
          args: {maxPodLifeTimeSeconds: 0, labelSelector: {matchLabels: {app: old}}}
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes, PodLifeTime]
`

func TestCronJobRecoversAJobThoughItsOwnRunDiedWithTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addNodes(t, "doomed")
	s.limitPods(t, "2")
	job, _ := s.startFlink(t, cluster.FlinkOptions{HeartbeatTimeout: time.Second, RetryInterval: time.Second})
	kept := s.startPod(t, cluster.NewPod(tenant, "kept", cluster.WithFinalizer("example.com/keep")))

	s.runtime.hang.Store(true)
	s.install(t, noScheduler, yearly)
	s.makeRunOverdue(t)
	stuck := &s.waitPods(t, descheduler, 1)[0]
	s.runtime.hang.Store(false)

	s.addNodes(t, "b", "c")
	s.killLongAgo(t, "doomed")
	s.helm(t, "upgrade", release, chart, noScheduler)
	s.makeRunOverdue(t)
	must(t, job.WaitRunning(t.Context()))
	if job.Refusals() == 0 {
		t.Error("the quota never refused a replacement, so the job needed no help")
	}

	// From here on, only the test starts runs.
	s.helm(t, "upgrade", release, chart, noScheduler, "--set=suspend=true")

	t.Run("a later run removes the stuck one", func(t *testing.T) {
		s.waitDeletionAsked(t, stuck)
		s.runOnce(t, "later")
		s.waitGone(t, stuck)
	})

	t.Run("permissions follow the policy", func(t *testing.T) {
		s.kubectl(t, "delete", "--namespace", tenant, "resourcequota/full")
		s.kubectl(t, "delete", "--namespace", tenant, "--wait=false", "pod/"+kept.Name)
		old := s.startPod(t, cluster.NewPod(tenant, "old", cluster.WithAnnotation("descheduler.alpha.kubernetes.io/evict", "true")))
		s.helm(t, "upgrade", release, chart, noScheduler, "--set=suspend=true", values(t, demandingPolicy))
		s.runOnce(t, "demanding")
		s.waitGone(t, kept)
		s.waitGone(t, old)
	})

	s.runtime.checkNothingDenied(t)
}

func (s site) startPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	_, err := s.CreatePod(t.Context(), pod)
	must(t, err)
	running, err := s.WaitRunning(t.Context(), pod.Namespace, pod.Name, 1)
	must(t, err)
	return &running[0]
}

// makeRunOverdue has the real CronJob controller start the latest scheduled run
// now, which spares the test a wait for the next minute.
func (s site) makeRunOverdue(t *testing.T) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"lastScheduleTime":%q}}`, time.Now().AddDate(-3, 0, 0).Format(time.RFC3339))
	_, err := s.Client.BatchV1().CronJobs(namespace).Patch(t.Context(), cronJob, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	must(t, err)
}

// runOnce starts a run by hand, and fails unless it succeeds.
func (s site) runOnce(t *testing.T, name string) {
	t.Helper()
	s.kubectl(t, "create", "job", name, "--namespace", namespace, "--from=cronjob/"+cronJob)
	failed := false
	must(t, cluster.Eventually(t.Context(), "the run "+name+" to end", func(ctx context.Context) (bool, error) {
		job, err := s.Client.BatchV1().Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		failed = job.Status.Failed > 0
		return failed || job.Status.Succeeded > 0, nil
	}))
	if failed {
		t.Fatalf("the run %s failed", name)
	}
}

// killLongAgo kills a node and backdates its death, so that the default policy's
// timers have run out.
func (s site) killLongAgo(t *testing.T, name string) {
	t.Helper()
	node := s.Kubelet(name)
	node.Kill()
	must(t, node.WaitDown(t.Context()))
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastTransitionTime":%q}]}}`, time.Now().Add(-time.Hour).Format(time.RFC3339))
	_, err := s.Client.CoreV1().Nodes().PatchStatus(t.Context(), name, patch)
	must(t, err)
}
