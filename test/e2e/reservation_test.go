package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/test/cluster"
)

// controlledBy names a controller that does not exist, so it needs a cluster with no garbage collector.
func controlledBy(kind, name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: ptr.To(true)}}
	}
}

// worker creates a pod of the owner "job". With no node it is for lifeboat-scheduler to place.
func (w *world) worker(name string, options ...cluster.PodOption) *corev1.Pod {
	w.Helper()
	pod := cluster.NewPod(w.namespace, name, append(options, viaLifeboat, cluster.WithGrace(time.Hour))...)
	controlledBy("Engine", "job")(pod)
	pod, err := w.CreatePod(w.ctx, pod)
	w.must(err)
	return pod
}

// priority returns an option that puts a pod ahead of all that do not have it.
func (w *world) priority() cluster.PodOption {
	w.Helper()
	name := uniqueName("important")
	w.kubectl("create", "priorityclass", name, "--value=1000")
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = name }
}

// backlog leaves pods waiting for a full quota, older and more important than any replacement.
func (w *world) backlog(size int) (pods []*corev1.Pod) {
	w.Helper()
	important := w.priority()
	for range size {
		pods = append(pods, w.submit(uniqueName("backlog"), important))
	}
	for _, pod := range pods {
		w.awaitWaiting(pod, "is full")
	}
	return pods
}

func (w *world) countBound(pods ...*corev1.Pod) int {
	w.Helper()
	return len(slices.DeleteFunc(w.pods(), func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == "" || !slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID })
	}))
}

func (w *world) expectPending(pods ...*corev1.Pod) {
	w.Helper()
	if bound := w.countBound(pods...); bound > 0 {
		w.Errorf("%d pods were bound that should be waiting", bound)
	}
}

func (w *world) awaitReserved(pods int64) (status v1alpha1.SchedulingQuotaStatus) {
	w.Helper()
	w.awaitQuota("q", fmt.Sprintf("reserve %d pods", pods), func(q *v1alpha1.SchedulingQuota) bool {
		status = q.Status
		return len(status.Reservations) > 0 && status.Reserved.Pods().Value() == pods
	})
	return status
}

func TestEveryKindOfOwnerGetsItsRoomBackFromABacklog(t *testing.T) {
	w := newWorld(t, 4)
	type tenant struct {
		*world
		app     string
		backlog []*corev1.Pod
	}
	join := func(app, spec string, start func(*world)) tenant {
		in := w.inNewNamespace()
		in.quota("q", spec)
		start(in)
		return tenant{in, app, in.backlog(3)}
	}
	const discounting, charging = `{hard: {pods: "1"}}`, `{hard: {pods: "1"}, discount: None}`
	deployment := func(in *world) { in.deployment("web", viaLifeboat) }
	var flink *cluster.FlinkJob
	tenants := []tenant{
		join("web", discounting, deployment),
		join("web", charging, deployment),
		join("batch", charging, func(in *world) { in.waitingJob("batch", viaLifeboat, optedIn) }),
		join("db", discounting, func(in *world) { in.statefulSet("db", viaLifeboat, optedIn) }),
	}
	streaming := join("flink", `{hard: {pods: "3"}}`, func(in *world) { flink = in.flink(3, viaLifeboat) })
	control := join("web", `{hard: {pods: "1"}, reserveFor: 0s}`, deployment)

	w.killVictim()
	w.must(flink.WaitRunning(w.ctx))
	descheduler := w.descheduler(w.policy(nil), longRunning)

	for _, in := range tenants {
		in.eventually("the replacement of "+in.app, func() bool {
			return slices.ContainsFunc(in.pods(), func(pod corev1.Pod) bool {
				return pod.Labels[cluster.AppLabel] == in.app && pod.Spec.NodeName != "" && pod.Spec.NodeName != w.victim.Name
			})
		})
	}
	control.eventually("the backlog to take the room that nobody keeps", func() bool { return control.countBound(control.backlog...) == 1 })
	w.stop(descheduler)
	for _, in := range append(tenants, streaming) {
		in.expectPending(in.backlog...)
	}
}

func TestReservedRoomOutlivesThePodAndAFirstReplacementAndIsNotCountedTwice(t *testing.T) {
	w := newBareWorld(t, 2)
	port, serving := w.endpoint()
	w.scheduler(w.Kubeconfig, "{silentAfter: 0}", append(serving, "--authorization-always-allow-paths=/metrics")...)
	w.worker("survivor", cluster.OnNode(w.nodes[1].Name))
	stranded := w.worker("stranded", cluster.OnNode(w.victim.Name))
	w.quota("q", `{hard: {pods: "2"}, reserveFor: 1h}`)
	w.awaitSums("q", "pods: 2/2", "none", 0)
	backlog := w.backlog(20)
	w.victim.Kill()
	w.setReady(w.victim, corev1.ConditionUnknown)

	w.terminate(stranded)

	kept := "pods 1 reserved for Engine job until " + w.awaitReserved(1).Reservations[0].Until.UTC().Format(time.RFC3339)
	w.awaitWaiting(backlog[0], "is full: pods requested 1, used 1, discounted 1, limit 2; "+kept)
	w.contains("kubectl lifeboat quota", w.expectExit(0, w.cli("", "quota")), "Room kept for replacements:", "/q: "+kept)
	w.awaitServed(port, "/metrics", fmt.Sprintf(`lifeboat_quota_reserved{namespace=%q,quota="q",resource="pods"} 1`, w.namespace))

	w.awaitBound(w.worker("first"))
	w.awaitReserved(0)
	w.kubectl("delete", "pod", "first", "stranded", "--force")
	w.awaitReserved(1)
	w.awaitBound(w.worker("second"))
	w.expectPending(backlog...)

	w.quota("q", `{hard: {pods: "3"}, reserveFor: 1h}`)
	w.awaitSums("q", "pods: 3/3", "none", 19)
}

func TestOnlyAControllerThatLostAPodWithItsNodeKeepsRoomAndOnlyForReserveFor(t *testing.T) {
	w := newBareWorld(t, 2)
	w.scheduler(w.Kubeconfig, "{silentAfter: 0}")
	healthy := cluster.OnNode(w.nodes[1].Name)
	w.victim.Kill()
	w.setReady(w.victim, corev1.ConditionUnknown)
	fill := func(w *world, reserveFor string) *corev1.Pod {
		w.quota("q", `{hard: {pods: "1"}, reserveFor: `+reserveFor+`}`)
		w.awaitSums("q", "pods: 1/1", "none", 0)
		return w.backlog(1)[0]
	}

	w.run("a pod with no controller reserves nothing", func(w *world) {
		w = w.inNewNamespace()
		bare := w.createPod("bare", cluster.OnNode(w.victim.Name))
		waiting := fill(w, "1h")
		w.terminate(bare)
		w.awaitBound(waiting)
	})
	w.run("a pod that overruns on a healthy node reserves nothing", func(w *world) {
		w = w.inNewNamespace()
		w.worker("overrunning", healthy, cluster.WithOverrun())
		waiting := fill(w, "1h")
		w.kubectl("delete", "pod", "overrunning", "--grace-period=1", "--wait=false")
		w.awaitBound(waiting)
	})
	w.run("a pod whose node was deleted reserves, until the time is up", func(w *world) {
		w = w.inNewNamespace()
		w.worker("orphaned", cluster.OnNode("deleted-node"))
		waiting := fill(w, "3s")
		lost := time.Now()
		w.kubectl("delete", "pod", "orphaned", "--force")
		if w.awaitBound(waiting); time.Since(lost) < 3*time.Second {
			w.Errorf("the room was kept for only %s", time.Since(lost))
		}
	})
}

func TestAReservationOutlivesItsScheduler(t *testing.T) {
	w := newBareWorld(t, 2)
	start := func() *cluster.Process { return w.scheduler(w.Kubeconfig, "{silentAfter: 0}", quickElection...) }
	leader := start()
	removed, discounted := w, w.inNewNamespace()
	backlogs := map[*world][]*corev1.Pod{}
	for _, in := range []*world{removed, discounted} {
		in.worker("stranded", cluster.OnNode(w.victim.Name))
		in.quota("q", `{hard: {pods: "1"}, reserveFor: 1h}`)
		in.awaitSums("q", "pods: 1/1", "none", 0)
		backlogs[in] = in.backlog(5)
	}
	w.victim.Kill()
	w.setReady(w.victim, corev1.ConditionUnknown)
	removed.kubectl("delete", "pod", "stranded", "--force")
	before := removed.awaitReserved(1).Reservations[0]

	// The successor starts only when nothing is left of one pod, and no scheduler has seen the other's deletion.
	leader.Kill()
	discounted.kubectl("delete", "pod", "stranded", "--wait=false")
	start()

	discounted.awaitReserved(1)
	for in, backlog := range backlogs {
		in.awaitBound(in.worker("replacement"))
		in.expectPending(backlog...)
	}
	if after := removed.awaitReserved(0).Reservations[0]; !after.Until.Equal(&before.Until) {
		t.Errorf("the reservation lasted until %s, and now until %s", before.Until, after.Until)
	}
}

func TestTheRoomOfAPodThatTheDeschedulerRemovesFromASilentNodeIsKept(t *testing.T) {
	w := newBareWorld(t, 3)
	w.scheduler(w.Kubeconfig, "{silentAfter: 0}")
	lost := w.worker("lost", cluster.OnNode(w.victim.Name))
	w.quota("q", `{hard: {pods: "1"}}`)
	backlog := w.backlog(2)
	w.descheduler(w.policy(args{"silentAfter": quickSilence.String(), "waitForTaint": "false", "extraReplaceableOwners": "[Engine.example.com]"}), longRunning)

	w.victim.Kill()
	w.expectRemovedAsSilent(lost)

	w.awaitBound(w.worker("replacement"))
	w.expectPending(backlog...)
}
