package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// checkLifetime is how long the descheduler may rely on a live read.
const checkLifetime = time.Second

// writesOfARemoval are the three requests that take a running pod off its node.
var writesOfARemoval = map[string]func(cluster.Request) bool{
	"eviction": is("create", "pods", "eviction"), "patch": is("patch", "pods", "status"), "delete": is("delete", "pods", ""),
}

// outliveChecks returns once every live read made so far is too old to rely on.
func (w *world) outliveChecks() {
	w.Helper()
	start := time.Now()
	w.eventually("the latest check to grow old", func() bool { return time.Since(start) > checkLifetime })
}

// retry is a write that fails once, and what happens to its node before the client hears of that.
type retry struct {
	*world
	name   string
	write  func(cluster.Request) bool
	fault  cluster.Fault
	change func(*world)
	pod    *corev1.Pod
}

// The fake cluster has every combination. A real client is needed to show that it does not
// follow a Retry-After by itself, which would send the write again with no check.
func TestAFailedWriteIsSentAgainOnlyIfTheNodeIsStillDue(t *testing.T) {
	w := newWorld(t, 0)
	broken, busy := cluster.Fault{Status: http.StatusInternalServerError}, cluster.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1}
	turnReady := func(w *world) {
		w.victim.Revive()
		w.report(w.victim.WaitReady(w.ctx, corev1.ConditionTrue))
	}
	hold := func(w *world) {
		w.report(w.victim.Update(w.ctx, func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, "lifeboat.dev/hold", "repair") }))
	}
	retries := []retry{
		{name: "the eviction gets a 500 and the node stays down", write: writesOfARemoval["eviction"], fault: broken},
		{name: "the delete gets a 429 and the node stays down", write: writesOfARemoval["delete"], fault: busy},
		{name: "the eviction gets a 429 and the node turns Ready", write: writesOfARemoval["eviction"], fault: busy, change: turnReady},
		{name: "the patch gets a 429 and the node is held", write: writesOfARemoval["patch"], fault: busy, change: hold},
		{name: "the delete gets a 429 and the node turns Ready", write: writesOfARemoval["delete"], fault: busy, change: turnReady},
	}
	var victims []*cluster.Kubelet
	for i := range retries {
		r := &retries[i]
		r.world = worldIn(t, w.Cluster, 1)
		r.pod = r.world.pod("stranded", cluster.WithOverrun())
		victims = append(victims, r.victim)
	}
	w.down((*cluster.Kubelet).Kill, victims...)

	w.inParallel(len(retries), func(i int) { retries[i].run(retries[i].name, retries[i].test) })
}

func (r retry) test(w *world) {
	var attempts atomic.Int32
	proxy, viaProxy := w.proxy(func(request cluster.Request) cluster.Fault {
		if !r.write(request) || attempts.Add(1) > 1 {
			return cluster.Fault{}
		}
		if r.change != nil {
			r.change(w)
			w.outliveChecks()
		}
		return r.fault
	})

	code := w.exitCode(w.descheduler(w.policy(nil), viaProxy))

	writes := podWrites(proxy)
	failed := slices.IndexFunc(writes, r.write)
	switch {
	case failed < 0:
		w.Fatal("the write was never made")
	case r.change == nil:
		if attempts.Load() < 2 || code != 0 {
			w.Errorf("it exited with %d after %v", code, writes)
		}
		w.expectGone(r.pod)
	case len(writes) > failed+1:
		w.Errorf("after the node had changed, it sent %v", writes[failed+1:])
	}
}

func TestAWriteThatWaitsForTheRequestLimitStillFollowsAFreshCheck(t *testing.T) {
	// The proxy sees a request some time after it has left, more so on a busy machine.
	const slack = 1500 * time.Millisecond
	w := newWorld(t, 2)
	pods := make([]*corev1.Pod, 20)
	w.inParallel(len(pods), func(i int) { pods[i] = w.pod(fmt.Sprint("pod-", i)) })
	w.killVictim()
	w.terminate(pods[4:]...)
	proxy, viaProxy := w.proxy(nil)

	w.descheduler(w.policy(nil), viaProxy, longRunning, "--client-connection-qps=5", "--client-connection-burst=1")

	w.awaitGone(pods...)
	lastRead := map[string]time.Time{}
	for _, r := range proxy.Requests() {
		// A read that names a resourceVersion may be served from the API server's cache.
		if (r.Verb == "get" || r.Verb == "list") && r.Name == w.victim.Name && r.Query.Get("resourceVersion") == "" {
			lastRead[r.Resource] = r.Time
		}
		if !r.IsWrite() || r.Resource != "pods" {
			continue
		}
		for _, resource := range []string{"nodes", "leases"} {
			if read, found := lastRead[resource]; !found {
				t.Errorf("%s followed no live read of %s", r, resource)
			} else if age := r.Time.Sub(read); age > checkLifetime+slack {
				t.Errorf("%s followed a read of %s that was %s old", r, resource, age.Round(time.Millisecond))
			}
		}
	}
}
