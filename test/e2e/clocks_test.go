package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// These show that the API server's record of a write gives the right time. The fake cluster tries other clocks.

func TestAClockThatIsBehindChangesNoTimerAndNoLease(t *testing.T) {
	w := newWorld(t, 4)
	w.victim.SetClock(-10 * time.Minute)
	slow, overdue := w.pod("slow", cluster.WithGrace(time.Hour)), w.pod("overdue", cluster.WithGrace(time.Second))
	w.victim.ReportNotReady()
	w.must(w.victim.WaitReady(w.ctx, corev1.ConditionFalse))
	w.terminate(slow, overdue)
	w.eventually("the deletion deadline", func() bool { return time.Now().After(w.current(overdue).DeletionTimestamp.Time) })

	w.pass(args{"forceRemoveAfter": "5m"})
	w.expectKept(slow, overdue)

	w.pass(nil)
	w.expectGone(overdue)
	w.expectKept(slow) // Its kubelet is alive, and has an hour to stop it.

	w.killVictim()
	w.pass(nil)
	w.expectGone(slow)
}

func TestAClockThatIsAheadChangesNoCooldown(t *testing.T) {
	const cooldown = 5 * time.Second // The node that returns is older than that, so it has not just joined.
	w := newWorld(t, 4)
	pod, returning := w.pod("web"), w.nodes[1]
	w.down((*cluster.Kubelet).Kill, w.victim, returning)
	w.terminate(pod)
	w.descheduler(w.policy(args{"maxNotReadyNodes": "1", "cooldown": cooldown.String()}), longRunning)
	w.awaitEvent(w.uidOf(w.victim), "BrakeEngaged")

	returning.SetClock(2 * time.Hour)
	revived := time.Now()
	returning.Revive()

	w.awaitGone(pod)
	// Kubernetes' times are cut to the second, and two of them go into the correction.
	if took := time.Since(revived); took < cooldown-2*time.Second {
		t.Errorf("the pod went %s after the other node's return", took)
	}
}
