package install_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestStreamingStandbyRecoversWorkersWhenTheLeaderDiesWithThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addNodes(t, "a", "b", "c")
	s.install(t, streaming, noScheduler)
	replicas := s.waitReplicas(t, descheduler)
	leader := s.waitLeader(t, descheduler, replicas)
	doomed := leader.Spec.NodeName

	s.limitPods(t, "3")
	// The job never notices the loss by itself, so the eviction is Lifeboat's too.
	job, taskManager := s.startFlink(t, cluster.FlinkOptions{
		HeartbeatTimeout: time.Hour, RetryInterval: time.Second, Pod: []cluster.PodOption{cluster.PreferNode(doomed)},
	})
	if taskManager.Spec.NodeName != doomed {
		t.Fatalf("the TaskManager is on %s, not on the leader's node %s", taskManager.Spec.NodeName, doomed)
	}
	driver := s.startPod(t, cluster.NewPod(tenant, "driver", cluster.OnNode(doomed), sparkRole("driver")))
	executor := cluster.NewPod(tenant, "executor", cluster.OnNode(doomed), sparkRole("executor"), cluster.WithEmptyDir())
	executor.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(driver, corev1.SchemeGroupVersion.WithKind("Pod"))}
	s.startPod(t, executor)

	s.Kubelet(doomed).Kill()
	s.waitGone(t, taskManager)
	s.waitGone(t, executor)
	must(t, job.WaitRunning(t.Context()))
	if s.getPod(t, driver).DeletionTimestamp != nil {
		t.Error("the driver was evicted, though only workers should skip the usual timers")
	}

	standby := slices.DeleteFunc(replicas, func(pod corev1.Pod) bool { return pod.UID == leader.UID })
	s.checkMetrics(t, s.waitLeader(t, descheduler, standby), "")
	s.runtime.checkNothingDenied(t)
}

func sparkRole(role string) cluster.PodOption {
	return cluster.WithLabels(map[string]string{"spark-role": role})
}
