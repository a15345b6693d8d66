package e2e

import (
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const quickSilence = 6 * time.Second

// newSilentWorld has Leases that are renewed every second, and a Kubernetes that calls no node down.
func newSilentWorld(t *testing.T) (*world, string) {
	w := newBareWorld(t, 4)
	return w, w.quickSilencePolicy()
}

func (w *world) quickSilencePolicy() string {
	return w.policy(args{"silentAfter": quickSilence.String(), "waitForTaint": "false"})
}

// outlast lets a fault last for longer than silentAfter. No condition could show that nothing will happen.
func (w *world) outlast() {
	w.Helper()
	w.last(time.Now(), quickSilence+3*time.Second)
}

// last lets a fault go on until it is that old.
func (w *world) last(began time.Time, length time.Duration) {
	w.Helper()
	w.must(cluster.SleepUntil(w.ctx, began.Add(length)))
}

func TestNoFaultOfTheControlPlaneOrOfLifeboatMakesANodeSilent(t *testing.T) {
	w := newPrivateWorld(t, bare, 4)
	policy, pods := w.quickSilencePolicy(), w.executorsOn(w.nodes...)
	w.clearAddresses(w.nodes...) // A machine that answers would hide a mistake about its Lease.
	stalled := make(chan struct{})
	var first sync.Once
	proxy, viaProxy := w.proxy(func(r cluster.Request) (fault cluster.Fault) {
		if r.Resource == "leases" && r.Verb == "watch" {
			first.Do(func() { fault.Mute = stalled })
		}
		return fault
	})
	descheduler := w.descheduler(policy, viaProxy, longRunning)
	w.must(descheduler.WaitOutput(w.ctx, "Probing the nodes' machines")) // It has listed the Leases by then.

	w.run("a stalled watch", func(w *world) {
		close(stalled)
		w.must(descheduler.WaitOutput(w.ctx, "The watch of the nodes' Leases may be behind"))
	})
	w.run("a paused descheduler", func(w *world) {
		w.must(descheduler.Signal(syscall.SIGSTOP))
		w.outlast()
		w.must(descheduler.Signal(syscall.SIGCONT))
	})
	w.run("an API server that hangs", func(w *world) {
		w.must(w.APIServer().Signal(syscall.SIGSTOP))
		w.outlast()
		w.must(w.APIServer().Signal(syscall.SIGCONT))
	})
	w.run("an API server that is away", func(w *world) {
		w.StopAPIServer()
		w.outlast()
		w.must(w.StartAPIServer(w.ctx))
	})

	// The control: the same descheduler finds a node that is silent.
	w.victim.Kill()
	w.expectRemovedAsSilent(pods[0])
	w.expectUntouched(pods[1:]...)
	for _, r := range proxy.Requests() {
		if r.IsWrite() && r.Resource == "nodes" && r.Name != w.victim.Name {
			t.Errorf("node %s was tainted", r.Name)
		}
	}
}

func TestALeftoverSilentTaintGoesWithTheNextPassOrUnfence(t *testing.T) {
	w, policy := newSilentWorld(t)
	nodes := w.nodes[:2]
	pods := w.executorsOn(nodes...)
	_, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.Subresource == "eviction" {
			return cluster.Fault{Status: http.StatusServiceUnavailable}
		}
		return cluster.Fault{}
	})
	descheduler := w.descheduler(policy, viaProxy, longRunning)
	for _, node := range nodes {
		node.CutOff()
	}
	for _, node := range nodes {
		w.must(node.WaitTaint(w.ctx, silentTaint, corev1.TaintEffectNoSchedule))
	}
	descheduler.Kill()

	w.contains("unfence", w.expectExit(0, w.cli("", "unfence", nodes[1].Name)), "unfenced")
	w.contains("a single pass", w.expectExit(0, w.descheduler(policy)), "silentAfter has no effect in a single pass")
	if !w.hasTaint(nodes[0], silentTaint) || w.hasTaint(nodes[1], silentTaint) {
		t.Fatal("want the taint kept on the node that is still silent, and gone from the one that was unfenced")
	}
	w.renewNow(nodes[0])
	w.pass(nil)

	if w.hasTaint(nodes[0], silentTaint) {
		t.Error("a pass without silentAfter left the taint on a healthy node")
	}
	w.expectUntouched(pods...)
}
