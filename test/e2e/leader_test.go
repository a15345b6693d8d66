package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/test/cluster"
)

// electing returns the flags of a replica.
func (w *world) electing() []string {
	return []string{"--leader-elect", "--leader-elect-resource-namespace=" + w.namespace}
}

func (w *world) replica(kubeconfig string) *cluster.Process {
	w.Helper()
	return w.descheduler(w.policy(nil), append(w.electing(), kubeconfig, longRunning)...)
}

func TestTheOtherReplicaTakesOverWhenTheLeaderDiesWithItsNode(t *testing.T) {
	w := newWorld(t, 4)
	pod := w.deployment("web")
	leader := w.replica("--kubeconfig=" + w.Kubeconfig)
	w.must(leader.WaitOutput(w.ctx, "Watching for down nodes"))
	standby := w.replica("--kubeconfig=" + w.Kubeconfig)
	w.must(standby.WaitOutput(w.ctx, "acquire leader lease"))
	if seconds := w.kubectl("get", "lease", "lifeboat-descheduler", "-o", "jsonpath={.spec.leaseDurationSeconds}"); seconds != "15" {
		t.Errorf("the lease lasts %s s", seconds)
	}
	if strings.Contains(standby.Output(), "Watching for down nodes") {
		t.Error("both replicas are at work")
	}

	leader.Kill()
	w.killVictim()

	w.awaitGone(pod)
	if code, err := standby.Stop(w.ctx); code != 0 || err != nil {
		t.Errorf("on SIGTERM it exited with %d, %v", code, err)
	}
	if holder := w.kubectl("get", "lease", "lifeboat-descheduler", "-o", "jsonpath={.spec.holderIdentity}"); holder != "" {
		t.Errorf("it kept the lease: %s", holder)
	}
}

func TestALeaderThatLosesItsLeaseStopsAndExits1(t *testing.T) {
	w := newWorld(t, 4)
	pod, protected := w.pod("doomed"), w.statefulSet("db")
	w.killVictim()
	// The lease is lost while the removal is half done.
	var cut atomic.Bool
	proxy, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.Verb == "delete" {
			cut.Store(true)
			return cluster.Fault{Hang: true}
		}
		if cut.Load() && r.Resource == "leases" && r.Namespace == w.namespace {
			return cluster.Fault{Status: http.StatusServiceUnavailable}
		}
		return cluster.Fault{}
	})

	w.contains("the log", w.expectExit(1, w.replica(viaProxy)), "lost the leader's lease")

	if w.current(pod) == nil {
		t.Fatalf("the removal was not cut short: %v", podWrites(proxy))
	}
	w.replica("--kubeconfig=" + w.Kubeconfig)
	w.awaitGone(pod)
	w.expectKept(protected)
}

func TestADeschedulerThatThawsSendsNoEventAndNoStockEviction(t *testing.T) {
	const pods = 30
	w := newWorld(t, 4)
	w.killVictim()
	w.inParallel(2*pods, func(i int) {
		if i < pods {
			w.terminate(w.createPod(fmt.Sprint("held-", i), cluster.OnNode(w.victim.Name), singleWriter))
		} else {
			w.createPod(fmt.Sprint("old-", i), cluster.OnNode(w.nodes[1].Name), evictable, cluster.WithLabels(map[string]string{"app": "old"}))
		}
	})
	var frozen atomic.Bool
	proxy, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		// Leader election learns nothing after the thaw, so only the guard can stop it.
		return cluster.Fault{Hang: frozen.Load() && r.Resource == "leases" && r.Namespace == w.namespace}
	})
	// At this rate, most Events and evictions are still waiting when it is frozen.
	leader := w.descheduler(w.withStockPlugin(), viaProxy, "--descheduling-interval=1s", "--client-connection-qps=3", "--client-connection-burst=15",
		"--leader-elect", "--leader-elect-resource-namespace="+w.namespace)
	w.eventually("a stock eviction and a warning", func() bool {
		return slices.ContainsFunc(proxy.Requests(), is("create", "pods", "eviction")) && strings.Contains(leader.Output(), "ForceRemovalHeld")
	})
	frozen.Store(true)
	w.must(leader.Signal(syscall.SIGSTOP))
	successor := w.replica("--kubeconfig=" + w.Kubeconfig)
	w.must(successor.WaitOutput(w.ctx, "Watching for down nodes"))

	beforeTheThaw := len(proxy.Requests())
	w.must(leader.Signal(syscall.SIGCONT))

	w.expectExit(1, leader)
	for _, r := range proxy.Requests()[beforeTheThaw:] {
		if r.IsWrite() && r.Resource != "leases" {
			t.Errorf("after the thaw it sent %s", r)
		}
	}
}

func TestACandidateThatMayNotReadTheLeaseSaysSo(t *testing.T) {
	w := newWorld(t, 0)
	_, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.Resource == "leases" {
			return cluster.Fault{Status: http.StatusForbidden}
		}
		return cluster.Fault{}
	})

	w.replica(viaProxy)

	w.eventually("an Event on its own pod", func() bool { return len(w.events(types.UID(w.namespace), "RecoveryCheckFailed")) == 1 })
}
