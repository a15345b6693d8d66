package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

func (w *world) scheduler(kubeconfig, pluginArgs string, flags ...string) *cluster.Process {
	w.Helper()
	return w.schedulerWith(kubeconfig, fmt.Sprintf(`
  - schedulerName: lifeboat-scheduler
    plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}}
    pluginConfig: [{name: TerminatingAwareQuota, args: %s}]
`, pluginArgs), flags...)
}

func (w *world) schedulerWith(kubeconfig, profiles string, flags ...string) *cluster.Process {
	w.Helper()
	config := w.file("config.yaml", fmt.Sprintf(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %s}
leaderElection: {leaderElect: false}
profiles: %s
`, kubeconfig, profiles))
	return w.start("lifeboat-scheduler", cluster.Command{Args: slices.Concat([]string{"--config", config, "--secure-port=0"}, emulation, flags)})
}

func (w *world) setReady(node *cluster.Kubelet, status corev1.ConditionStatus) {
	w.Helper()
	w.kubectl("patch", "node", node.Name, "--subresource=status", "-p", fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status))
}

func TestASilentNodeIsDiscountedAndChosenLast(t *testing.T) {
	w := newBareWorld(t, 4)
	port, serving := w.endpoint()
	w.scheduler(w.Kubeconfig, "{silentAfter: 5s}", append(serving, "--authorization-always-allow-paths=/metrics")...)
	w.quota("q", `{hard: {pods: "1"}}`)
	w.terminate(w.pod("stranded", cluster.WithGrace(time.Hour), cluster.WithOverrun()))
	replacement := w.submit("replacement")
	w.awaitWaiting(replacement, "is full")
	labels := fmt.Sprintf(`{namespace=%q,quota="q"`, w.namespace)
	w.awaitServed(port, "/metrics", "lifeboat_quota_waiting_pods"+labels+"} 1", "lifeboat_quota_limit"+labels+`,resource="pods"} 1`)

	w.victim.Kill()

	if node := w.awaitBound(replacement); node == w.victim.Name {
		t.Error("the replacement went to the silent node, which it only prefers")
	}
	w.must(w.victim.WaitReady(w.ctx, corev1.ConditionTrue))
	w.awaitSums("q", "pods: 1/1", "pods: 1", 0)
	w.contains("kubectl lifeboat quota", w.expectExit(0, w.cli("", "quota")), "NodeSilent")
	w.awaitServed(port, "/metrics", "lifeboat_silent_nodes 1", "lifeboat_quota_wait_seconds_count 1",
		"lifeboat_quota_used"+labels+`,resource="pods"} 1`, "lifeboat_quota_discounted"+labels+`,resource="pods"} 1`)
	elsewhere := w.inNewNamespace()
	w.awaitBound(elsewhere.submit("nowhere-else", cluster.WithNodeSelector(map[string]string{corev1.LabelHostname: w.victim.Name})))

	w.victim.Revive()
	w.awaitSums("q", "pods: 2/1", "none", 0)
}

func TestNeitherAStalledWatchNorAPauseMakesNodesSilent(t *testing.T) {
	w := newBareWorld(t, 2)
	// One watch delivers the Leases as they are. The next never answers.
	var stalled atomic.Bool
	proxy, _ := w.proxy(func(r cluster.Request) cluster.Fault {
		return cluster.Fault{Hang: r.Resource == "leases" && r.Verb == "watch" && stalled.Load()}
	})
	process := w.scheduler(proxy.Kubeconfig, "{silentAfter: 4s}")
	w.quota("q", `{hard: {pods: "1"}}`)
	w.terminate(w.pod("stopping", cluster.WithGrace(time.Hour), cluster.WithOverrun()))
	waiting := w.submit("waiting")
	w.awaitWaiting(waiting, "is full")
	awaitDoubt := func() {
		before := strings.Count(process.Output(), "may be behind")
		w.eventually("the scheduler to distrust its watch", func() bool { return strings.Count(process.Output(), "may be behind") > before })
	}

	w.must(process.Signal(syscall.SIGSTOP))
	paused := time.Now()
	w.eventually("silentAfter to pass", func() bool { return time.Since(paused) > 5*time.Second })
	w.must(process.Signal(syscall.SIGCONT))
	w.awaitBound(w.inNewNamespace().submit("sign-of-life"))

	stalled.Store(true)
	proxy.DropConnections()
	awaitDoubt()

	if strings.Contains(process.Output(), "gone silent") || w.current(waiting).Spec.NodeName != "" {
		t.Error("a live node was taken for silent")
	}
}

func TestTheSchedulerRestartsBesidePodsWhoseNodeQuotaOrNamespaceIsGone(t *testing.T) {
	w := newBareWorld(t, 2)
	first := w.scheduler(w.Kubeconfig, "{}")
	noQuota, noNamespace := w.inNewNamespace(), w.inNewNamespace()
	for _, in := range []*world{w, noQuota, noNamespace} {
		in.quota("q", `{hard: {pods: "3"}}`)
		in.pod("running")
	}
	first.Kill()
	ghost := cluster.OnNode("deleted-node")
	w.createPod("charged", ghost)
	w.terminate(w.createPod("discounted", ghost, cluster.WithGrace(time.Hour)))
	noQuota.kubectl("delete", "schedulingquota", "q")
	w.must(w.Client.CoreV1().Namespaces().Delete(w.ctx, noNamespace.namespace, metav1.DeleteOptions{}))
	_, err := w.Client.CoreV1().Namespaces().Finalize(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: noNamespace.namespace}}, metav1.UpdateOptions{})
	w.must(err)
	// These are queued before the scheduler has read a single quota.
	pending := []*corev1.Pod{w.submit("a"), w.submit("b"), w.submit("c")}

	w.scheduler(w.Kubeconfig, "{}")

	w.awaitSums("q", "pods: 3/3", "pods: 1", 2)
	w.awaitBound(noQuota.submit("other"))
	if bound := slices.DeleteFunc(pending, func(pod *corev1.Pod) bool { return w.current(pod).Spec.NodeName == "" }); len(bound) > 1 {
		t.Errorf("%d pods were bound into room for one", len(bound))
	}
	w.kubectl("delete", "pod", "charged", "discounted", "--force")
}

func TestOnlyTheLeaderWritesStatus(t *testing.T) {
	w := newBareWorld(t, 1)
	leader := w.scheduler(w.Kubeconfig, "{}", "--leader-elect=true")
	w.quota("q", `{hard: {pods: "1"}}`)
	proxy, _ := w.proxy(nil)
	standby := w.scheduler(proxy.Kubeconfig, "{}", "--leader-elect=true")
	w.must(standby.WaitOutput(w.ctx, "acquire leader lease"))
	w.kubectl("-n", metav1.NamespaceSystem, "get", "lease", "lifeboat-scheduler")

	w.pod("first")
	w.awaitSums("q", "pods: 1/1", "none", 0)
	if i := slices.IndexFunc(proxy.Requests(), func(r cluster.Request) bool { return r.IsWrite() && r.Resource == "schedulingquotas" }); i >= 0 {
		t.Errorf("the standby sent %s", proxy.Requests()[i])
	}

	_, err := leader.Stop(w.ctx)
	w.must(err)
	w.pod("second")
	w.awaitSums("q", "pods: 2/1", "none", 0)
}

func TestTheSchedulerRefusesToStartWithoutItsCRDOrWithBadArguments(t *testing.T) {
	w := newBareWorld(t, 0)
	w.deleteCRD()
	w.contains("the error", w.expectExit(1, w.scheduler(w.Kubeconfig, "{}")), crdManifest)
	for pluginArgs, words := range map[string]string{
		"{silentAftr: 15s}":  "args.silentAftr: Forbidden: unknown field",
		"{silentAfter: 15}":  "args.silentAfter: Invalid value: must be a duration",
		"{silentAfter: -1s}": "args.silentAfter: Invalid value: must be a duration",
	} {
		w.contains("the error", w.expectExit(1, w.scheduler(w.Kubeconfig, pluginArgs)), words)
	}
}
