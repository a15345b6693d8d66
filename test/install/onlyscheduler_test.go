package install_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	replacesDefault = "--set=scheduler.replacesDefault=true"

	binding = `
apiVersion: v1
kind: Binding
metadata: {name: %s, namespace: lifeboat-system}
target: {kind: Node, name: %s}
`
)

func TestAsTheOnlyScheduler(t *testing.T) {
	t.Parallel()
	// Kubernetes would otherwise leave a replica on its dead node for five minutes.
	s := newSiteWith(t, cluster.Options{NoScheduler: true, APIServerFlags: []string{"--default-unreachable-toleration-seconds=5"}})
	s.addNodes(t, "a")
	s.install(t, noDescheduler, replacesDefault, "--set-file=scheduler.config=testdata/kube-scheduler.yaml")

	// No scheduler runs, so the first replica is bound by hand.
	first := s.waitPendingReplica(t)
	s.kubectl(t, "create", "--filename", tempFile(t, fmt.Sprintf(binding, first.Name, "a")))
	s.waitLeader(t, scheduler, s.waitPods(t, scheduler, 1))

	t.Run("a drain cannot take the last replica", func(t *testing.T) {
		s.kubectl(t, "wait", "--namespace", namespace, "--timeout=2m", "poddisruptionbudget/lifeboat-scheduler", "--for=jsonpath={.status.currentHealthy}=1")
		wantError(t, s.Client.PolicyV1().Evictions(namespace).Evict(t.Context(), &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: first.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		}), "disruption budget")
	})

	// The first replica places the second.
	s.addNodes(t, "b")
	s.waitReplicas(t, scheduler)

	t.Run("the user's configuration packs the nodes", func(t *testing.T) {
		if node := s.placeBesideBusyNode(t); node != "b" {
			t.Errorf("the pod is on %s", node)
		}
	})
	t.Run("both profiles share one quota", func(t *testing.T) { testProfilesShareAQuota(t, s) })

	t.Run("check finds no race, until a pod asks for a third scheduler", func(t *testing.T) {
		must(t, s.ApplyYAML(t.Context(), gpus))
		s.waitCheckSays(t, "Lifeboat's scheduler is the only one")
		_, err := s.CreatePod(t.Context(), cluster.NewPod(corev1.NamespaceDefault, "train", cluster.WithScheduler("volcano")))
		must(t, err)
		s.waitCheckSays(t, "shares its nodes with volcano")
	})

	t.Run("in an upgrade, each replica places the other's successor", func(t *testing.T) {
		s.helm(t, "upgrade", release, chart, "--reuse-values", "--set=scheduler.silentAfter=20s")
		if slices.ContainsFunc(s.waitRollout(t, scheduler, 2), func(pod corev1.Pod) bool { return pod.UID == first.UID }) {
			t.Error("the first replica was not replaced")
		}
	})

	t.Run("when the leader's node dies, the standby places its replacement", func(t *testing.T) {
		leader := s.waitLeader(t, scheduler, s.waitReplicas(t, scheduler))
		s.addNodes(t, "c")
		s.Kubelet(leader.Spec.NodeName).Kill()
		s.waitReplicaOn(t, "c")
		s.startPod(t, cluster.NewPod(corev1.NamespaceDefault, "afterwards"))
	})
	s.runtime.checkNothingDenied(t)
}

func TestTakingOverFromKubeScheduler(t *testing.T) {
	t.Parallel()
	// It must not lose its Lease on a busy machine.
	s := newSiteWith(t, cluster.Options{SchedulerFlags: []string{"--leader-elect=true", "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m"}})
	s.addNodes(t, "a", "b")
	s.install(t, noDescheduler, replacesDefault)
	s.waitLeader(t, scheduler, s.waitReplicas(t, scheduler))
	s.waitCheckSays(t, "kube-scheduler still runs")

	_, err := s.Scheduler.Stop(t.Context())
	must(t, err)
	s.waitCheckSays(t, "kube-scheduler does not hold its Lease")
	if node := s.placeBesideBusyNode(t); node != "a" {
		t.Errorf("with the chart's own configuration, the pod is on %s", node)
	}

	t.Run("the plugin runs in full where a configuration disables all plugins", func(t *testing.T) { testEveryExtensionPoint(t, s) })
	s.runtime.checkNothingDenied(t)
}

// placeBesideBusyNode puts a pod on node b, and returns the node of a second pod that prefers node a.
func (s site) placeBesideBusyNode(t *testing.T) string {
	t.Helper()
	s.startPod(t, cluster.NewPod(corev1.NamespaceDefault, "busy", on("b")))
	return s.startPod(t, cluster.NewPod(corev1.NamespaceDefault, "next", cluster.PreferNode("a"))).Spec.NodeName
}

func testProfilesShareAQuota(t *testing.T, s site) {
	s.limitToOneCPU(t)

	// Each pod waits for the one before it, which the other profile has placed.
	running := s.startPod(t, cluster.NewPod(tenant, "first"))
	for _, name := range []string{schedulerName, corev1.DefaultSchedulerName} {
		s.waitRefused(t, cluster.NewPod(tenant, "for-"+name, cluster.WithScheduler(name)), "strict")
		s.kubectl(t, "delete", "pod", "--namespace", tenant, running.Name)
		pods, err := s.WaitRunning(t.Context(), tenant, "for-"+name, 1)
		must(t, err)
		running = &pods[0]
	}

	_, err := s.Client.AppsV1().DaemonSets(tenant).Create(t.Context(), cluster.NewDaemonSet(tenant, "agent", on("a")), metav1.CreateOptions{})
	must(t, err)
	s.kubectl(t, "wait", "--namespace", tenant, "--timeout=2m", "schedulingquota/strict", "--for=jsonpath={.status.waitingPodCount}=1")
	s.waitCheckSays(t, "tenant/strict: enforced")
}

func (s site) waitPendingReplica(t *testing.T) corev1.Pod {
	t.Helper()
	return s.waitReplica(t, "a pending replica", func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

func (s site) waitReplicaOn(t *testing.T, node string) {
	t.Helper()
	s.waitReplica(t, "a replica on "+node, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node && cluster.PodReady(&pod) })
}

func (s site) waitReplica(t *testing.T, what string, matches func(corev1.Pod) bool) corev1.Pod {
	t.Helper()
	var found corev1.Pod
	must(t, cluster.Eventually(t.Context(), what, func(ctx context.Context) (bool, error) {
		pods, err := s.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: componentLabel + "=" + scheduler})
		if err != nil {
			return false, err
		}
		i := slices.IndexFunc(pods.Items, matches)
		if i >= 0 {
			found = pods.Items[i]
		}
		return i >= 0, nil
	}))
	return found
}
