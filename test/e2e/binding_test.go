package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/test/cluster"
)

// The cases share one control plane. Each has a scheduler, which is the only one while it runs.
func TestTheSchedulerKeepsItsPromisesUntilABindingHasLanded(t *testing.T) {
	w := newBareWorld(t, 2)
	for _, node := range w.nodes {
		node.Kill() // A live kubelet would report its node Ready again.
	}
	for name, test := range map[string]func(*world){
		"queued bindings are checked as they leave":      queuedBindingsAreCheckedAsTheyLeave,
		"a binding with no clear answer passes no limit": aBindingWithNoClearAnswerPassesNoLimit,
		"a successor has the reservations of 600 owners": aSuccessorHasTheReservationsOfManyOwners,
	} {
		w.run(name, func(w *world) { test(w.inNewNamespace()) })
	}
}

func queuedBindingsAreCheckedAsTheyLeave(w *world) {
	const burst = 20
	returning, quota := w.nodes[1], w.inNewNamespace()
	w.setReady(returning, corev1.ConditionUnknown)
	quota.terminate(quota.worker("stranded", cluster.OnNode(returning.Name), cluster.WithOverrun()))
	w.must(quota.applyQuota("q", `{hard: {pods: "1"}}`))
	w.inParallel(burst, func(i int) { w.submit(fmt.Sprint("burst-", i), tiny) })
	// The first binding is throttled, so that its retry comes after the node has gone down.
	var started atomic.Bool
	proxy, _ := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.Subresource == "binding" && !started.Swap(true) {
			return cluster.Fault{Status: http.StatusTooManyRequests, RetryAfter: 3}
		}
		return cluster.Fault{}
	})
	config := w.file("slow.yaml", fmt.Sprintf(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %s, qps: 4, burst: 1}
leaderElection: {leaderElect: false}
profiles: [{pluginConfig: [{name: TerminatingAwareQuota, args: {silentAfter: 0}}]}]
`, proxy.Kubeconfig))
	scheduler := w.start("lifeboat-scheduler", cluster.Command{Args: append([]string{"--config", config, "--secure-port=0", "-v=3"}, emulation...)})
	w.eventually("the burst to be placed", func() bool { return w.cycles(scheduler) >= burst })
	replacement := quota.worker("replacement", cluster.WithToleration(corev1.Toleration{Operator: corev1.TolerationOpExists}))
	w.eventually("the replacement to be placed", func() bool { return quota.cycles(scheduler) > 0 })

	w.setReady(returning, corev1.ConditionTrue)
	w.setReady(w.victim, corev1.ConditionUnknown)
	defer w.setReady(w.victim, corev1.ConditionTrue)
	w.eventually("the scheduler to know of it", func() bool {
		return strings.Contains(scheduler.Output(), "is down or gone") || !slices.ContainsFunc(w.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	})
	known := time.Now().Add(time.Second)

	w.awaitSettled(burst)
	for _, r := range proxy.Requests() {
		if r.Subresource == "binding" && r.Time.After(known) && w.decodeBinding(r).Target.Name == w.victim.Name {
			w.Errorf("pod %s was sent to the down node %s late", r.Name, r.Time.Sub(known))
		}
	}
	if !slices.ContainsFunc(w.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == returning.Name }) {
		w.Error("the whole burst went to the node that is down")
	}
	w.awaitWaiting(replacement, "SchedulingQuota q is full")
	w.expectNeverUnschedulable(proxy)
}

func (w *world) decodeBinding(r cluster.Request) *corev1.Binding {
	w.Helper()
	binding := &corev1.Binding{}
	w.must(runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), r.Body, binding))
	return binding
}

func aBindingWithNoClearAnswerPassesNoLimit(w *world) {
	w.must(w.applyQuota("q", `{hard: {pods: "1"}}`))
	first, second := w.submit("first", w.priority()), w.submit("second")
	proxy, _ := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.Subresource == "binding" && r.Name == first.Name {
			return cluster.Fault{Status: http.StatusGatewayTimeout}
		}
		return cluster.Fault{}
	})
	w.scheduler(proxy.Kubeconfig, "{silentAfter: 0}")

	// The gateway delivers the bindings at the worst moment: when their room has gone to another pod.
	w.awaitBound(second)
	late := slices.DeleteFunc(writesTo(proxy, first), func(r cluster.Request) bool { return r.Subresource != "binding" })
	if len(late) == 0 {
		w.Fatal("no binding was sent for the first pod")
	}
	for _, r := range late {
		if err := w.Client.CoreV1().Pods(w.namespace).Bind(w.ctx, w.decodeBinding(r), metav1.CreateOptions{}); !apierrors.IsConflict(err) {
			w.Fatalf("a late binding got %v, want a conflict", err)
		}
	}
	w.awaitSettled(1)
}

func aSuccessorHasTheReservationsOfManyOwners(w *world) {
	const owners = 600
	w.must(w.applyQuota("q", fmt.Sprintf(`{hard: {pods: "%d"}, reserveFor: 1h}`, owners)))
	// The first scheduler learns of the losses from the status, which is quicker than losing 600 pods. The owner "job" sorts last.
	var status v1alpha1.SchedulingQuotaStatus
	for i := range owners {
		name := "job"
		if i > 0 {
			name = fmt.Sprint("early-", i)
		}
		status.Reservations = append(status.Reservations, v1alpha1.Reservation{
			Owner: v1alpha1.Owner{Kind: "Engine", Name: name, UID: types.UID(name)}, Since: metav1.Now(), Until: metav1.Now(),
			UsedBefore: cluster.Resources(map[corev1.ResourceName]string{corev1.ResourcePods: "1"}),
		})
	}
	patch, err := json.Marshal(map[string]v1alpha1.SchedulingQuotaStatus{"status": status})
	w.must(err)
	w.kubectl("patch", "schedulingquota", "q", "--subresource=status", "--type=merge", "--patch-file", w.file("status.json", string(patch)))
	first := w.scheduler(w.Kubeconfig, "{silentAfter: 0}")
	w.awaitReserved(owners)
	first.Kill()

	w.scheduler(w.Kubeconfig, "{silentAfter: 0}")

	backlog := w.backlog(1)
	w.awaitBound(w.worker("replacement"))
	w.expectPending(backlog...)
}
