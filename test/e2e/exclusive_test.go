package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestAStatefulSetStaysUntilFencedOrOptedIn(t *testing.T) {
	const replicas = 5
	w := newWorld(t, 4)
	_, err := w.Client.AppsV1().StatefulSets(w.namespace).Create(w.ctx, cluster.NewStatefulSet(w.namespace, "db", replicas, w.onVictim(tiny)...), create)
	w.must(err)
	stranded := boundTo(w.victim, w.running("db", replicas))
	if len(stranded) < 2 {
		t.Fatalf("only %d pods started on the victim", len(stranded))
	}
	batch := w.waitingJob("batch", tiny)
	w.killVictim()

	w.pass(nil)
	w.pass(nil)
	w.expectKept(append(stranded, batch)...)
	first := stranded[0]
	w.expectEvent(first.UID, corev1.EventTypeWarning, "ForceRemovalHeld", "it needs a fence", "kubectl lifeboat fence "+w.victim.Name)
	for _, said := range []string{w.events(first.UID, "ForceRemovalHeld")[0].Message, w.status(nil, "-o", "wide")} {
		if strings.Contains(said, first.Name+" "+forceRemove) || strings.Contains(said, "replaceableOwners") {
			t.Errorf("this invites a second copy of a StatefulSet's pod: %s", said)
		}
	}

	// A pod that holds no data is offered the annotation, and that advice works as it is given.
	w.expectEvent(batch.UID, corev1.EventTypeWarning, "ForceRemovalHeld", forceRemove+"=true")
	_, advice, _ := strings.Cut(w.events(batch.UID, "ForceRemovalHeld")[0].Message, "kubectl annotate")
	w.kubectl(append([]string{"annotate"}, strings.Fields(advice)...)...)
	w.kubectl("annotate", "pod", first.Name, forceRemove+"=true")
	w.pass(nil)
	w.awaitGone(batch)
	w.expectGone(first)
	w.expectKept(stranded[1:]...)

	// Pod GC ignores this taint, so whatever happens now is Lifeboat's doing.
	w.taint(w.victim, corev1.Taint{Key: shutdownTaint})
	w.pass(args{"evictAfter": "1h", "forceRemoveAfter": "1h"})
	w.expectGone(stranded...)
	running := w.running("db", replicas)
	for _, old := range stranded {
		if !slices.ContainsFunc(running, func(pod *corev1.Pod) bool { return pod.Name == old.Name }) {
			t.Errorf("no pod runs under the name %s", old.Name)
		}
	}
}

func TestExclusivePodsOnANodeThatIsOnlyCutOffAreNeverFailed(t *testing.T) {
	w := newWorld(t, 4)
	w.must(w.CreateClaim(w.ctx, w.namespace, "own", corev1.ReadWriteOnce))
	w.must(w.CreateClaim(w.ctx, w.namespace, "shared", corev1.ReadWriteMany))
	exclusive := []*corev1.Pod{
		w.statefulSet("primary"),
		w.statefulSet("no-grace", cluster.WithGrace(0)), // To evict it would be to remove it.
		w.deployment("writer", cluster.WithClaim("own")),
		w.pod("inline", singleWriter),
	}
	replaceable := w.deployment("reader", cluster.WithClaim("shared"))
	w.down((*cluster.Kubelet).CutOff, w.victim)

	w.pass(nil)

	w.expectGone(replaceable)
	w.expectKept(exclusive...)
	for _, pod := range exclusive {
		w.expectEvent(pod.UID, corev1.EventTypeWarning, "ForceRemovalHeld")
		if !w.victim.Runs(pod) {
			t.Errorf("pod %s has stopped, so the test shows nothing", pod.Name)
		}
	}
	w.pass(args{"forceRemove": "All"})
	w.expectGone(exclusive...)
}

func TestOptingInAndOut(t *testing.T) {
	w := newWorld(t, 4)
	in, out := w.inNewNamespace(), w.inNewNamespace()
	w.kubectl("annotate", "namespace", in.namespace, forceRemove+"=TRUE")
	w.kubectl("annotate", "namespace", out.namespace, forceRemove+"=False")
	unreadable := w.pod("unreadable", cluster.WithAnnotation(forceRemove, "yes\x1b[2J\nplease"))
	protected := []*corev1.Pod{w.pod("out", optedOut), in.pod("out", optedOut), out.pod("in", optedIn), unreadable}
	allowed := []*corev1.Pod{
		w.pod("in", singleWriter, optedIn), in.pod("exclusive", singleWriter),
		w.pod("kueue", singleWriter, cluster.WithAnnotation("kueue.x-k8s.io/safe-to-forcefully-delete", "true")),
	}
	w.killVictim()

	w.pass(args{"forceRemove": "Never"})
	w.expectKept(slices.Concat(protected, allowed)...)

	output := w.pass(nil)
	w.expectGone(allowed...)

	w.taint(w.victim, corev1.Taint{Key: shutdownTaint})
	output += w.pass(args{"forceRemove": "All", "taintOutOfService": "true"})
	w.expectKept(protected...)
	if w.hasTaint(w.victim, corev1.TaintNodeOutOfService) {
		t.Error("the node got the taint with which Kubernetes removes opted-out pods")
	}
	w.expectEvent(unreadable.UID, corev1.EventTypeWarning, "ForceRemovalHeld", `unreadable and counts as "false"`, `\x1b[2J\n`)
	if output += w.status(nil, "-o", "wide"); strings.Contains(output, "\x1b") {
		t.Errorf("an annotation's escape sequence reached the terminal: %q", output)
	}
}

func TestATaintIsNoFenceOnceTheNodeHasLivedAfterIt(t *testing.T) {
	w := newWorld(t, 4)
	pod := w.statefulSet("db", cluster.WithGrace(time.Second))
	w.killVictim()
	w.terminate(pod)
	w.taint(w.victim, corev1.Taint{Key: shutdownTaint, TimeAdded: &metav1.Time{Time: time.Now()}})

	w.victim.ReportNotReady()
	w.must(w.victim.WaitReady(w.ctx, corev1.ConditionFalse))
	w.eventually("the deletion deadline", func() bool { return time.Now().After(w.current(pod).DeletionTimestamp.Time) })
	w.pass(nil)
	w.expectKept(pod)
	w.contains("fence", w.expectExit(1, w.cli("", "fence", w.victim.Name, "--yes")), "fresh Lease")

	w.down((*cluster.Kubelet).CutOff, w.victim)
	w.pass(nil)
	w.expectKept(pod)
}

func TestTheOutOfServiceTaintDetachesVolumesAndComesOffAgain(t *testing.T) {
	w := newWorld(t, 4)
	w.must(w.CreateClaim(w.ctx, w.namespace, "data", corev1.ReadWriteOnce))
	pod := w.statefulSet("db", cluster.WithClaim("data"))
	attached := func() bool {
		list, err := w.Client.StorageV1().VolumeAttachments().List(w.ctx, metav1.ListOptions{})
		w.must(err)
		return slices.ContainsFunc(list.Items, func(a storagev1.VolumeAttachment) bool { return a.Spec.NodeName == w.victim.Name })
	}
	// Kubernetes detaches at once a volume that its node has never reported in use.
	w.eventually("the node to report its volume", func() bool {
		node, err := w.Client.CoreV1().Nodes().Get(w.ctx, w.victim.Name, metav1.GetOptions{})
		return err == nil && len(node.Status.VolumesInUse) > 0
	})
	w.killVictim()
	w.taint(w.victim, corev1.Taint{Key: shutdownTaint})

	w.pass(nil)
	w.expectGone(pod)
	w.contains("status", w.status(nil), "six minutes", w.namespace+"-data")
	if !attached() || w.hasTaint(w.victim, corev1.TaintNodeOutOfService) {
		t.Fatal("without taintOutOfService the volume should still be attached, and the node untainted")
	}

	w.pass(args{"taintOutOfService": "true"})
	w.eventually("the volume to be detached", func() bool { return !attached() })
	w.running("db", 1)

	// Ours comes off at the first sign of life, even under a hold and the brake. The cloud's is not ours.
	w.kubectl("annotate", "node", w.victim.Name, "lifeboat.dev/hold=repair")
	w.descheduler(w.policy(args{"taintOutOfService": "true", "maxNotReadyNodes": "0"}), longRunning)
	w.victim.RenewLeaseOnly()
	w.eventually("our taint to come off", func() bool { return !w.hasTaint(w.victim, corev1.TaintNodeOutOfService) })
	if !w.hasTaint(w.victim, shutdownTaint) {
		t.Error("someone else's taint was taken off")
	}
}

func TestOurOwnOutOfServiceTaintIsNoProof(t *testing.T) {
	w := newWorld(t, 4)
	pod := w.statefulSet("db")
	w.killVictim()
	w.taint(w.victim, corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "lifeboat", TimeAdded: &metav1.Time{Time: time.Now()}})

	w.pass(args{"evictAfter": "1h"})

	w.expectUntouched(pod)
}
