package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// releasedAccount grants what a released chart did, and returns the flag with
// which a program has just those rights. Whoever upgrades only the image has them.
func (w *world) releasedAccount(sample string) string {
	w.Helper()
	manifest, err := os.ReadFile(filepath.Join("testdata", "released", "rbac", sample))
	w.must(err)
	// Every name becomes the namespace's, which no other test has.
	account := w.namespace
	w.must(w.ApplyYAML(w.ctx, strings.NewReplacer("lifeboat-system", w.namespace, "lifeboat-descheduler", account).Replace(string(manifest))))
	w.awaitAllowed(account, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"})
	w.awaitAllowed(account, authorizationv1.ResourceAttributes{Verb: "get", Group: coordinationv1.GroupName, Resource: "leases", Namespace: corev1.NamespaceNodeLease})
	kubeconfig, err := w.ServiceAccountKubeconfig(w.ctx, w.namespace, account)
	w.must(err)
	return "--kubeconfig=" + kubeconfig
}

func TestPodsAreRecoveredUnderTheReleasedChartsRBAC(t *testing.T) {
	t.Parallel()
	for _, sample := range []string{"cronjob-v0.1.0.yaml", "deployment-v0.1.0.yaml", "cronjob-v0.2.0.yaml", "deployment-v0.2.0.yaml"} {
		t.Run(sample, func(t *testing.T) {
			w := newWorld(t, 2)
			asReleased := w.releasedAccount(sample)
			// Between them, these pods need every kind of lookup.
			full, optingIn := w.inNewNamespace(), w.inNewNamespace()
			full.nativeQuota(corev1.ResourceRequestsCPU, "1")
			due := []*corev1.Pod{full.deployment("web"), w.sharingPod("sharing"), w.job(cluster.NewJob(w.namespace, "batch", w.onVictim()...))}
			exclusive, guarded := optingIn.statefulSet("db"), w.deployment("guarded")
			w.budget("last-one", "guarded")
			w.killVictim()
			act := func() { w.pass(nil, asReleased) }
			if strings.HasPrefix(sample, "deployment") {
				act = func() {}
				w.descheduler(w.policy(nil), asReleased, longRunning,
					"--leader-elect", "--leader-elect-resource-namespace="+w.namespace, "--leader-elect-resource-name="+w.namespace)
			}

			act()
			w.awaitGone(due...)
			full.running("web", 1)
			w.awaitEvent(due[0].UID, "ForceRemoved")
			w.awaitEvent(exclusive.UID, "ForceRemovalHeld")
			w.awaitEvent(guarded.UID, "EvictionBlocked")
			w.expectKept(exclusive)
			w.expectUntouched(guarded)

			w.kubectl("annotate", "namespace", optingIn.namespace, forceRemove+"=true")
			w.kubectl("delete", "pdb", "last-one")
			act()
			w.awaitGone(exclusive, guarded)
		})
	}
}

func TestASilentNodeIsRecoveredWithTheReleasedStreamingPolicyAndRBAC(t *testing.T) {
	w := newBareWorld(t, 4)
	asReleased := w.releasedAccount("deployment-v0.2.0.yaml")
	lost, spared := w.executorsOn(w.victim), w.pod("web")
	descheduler := w.descheduler(releasedSamples+"policy-streaming-v0.2.0.yaml", asReleased, longRunning)
	w.must(descheduler.WaitOutput(w.ctx, "Watching for down nodes"))

	w.victim.Kill()

	w.expectRemovedAsSilent(lost...)
	w.expectUntouched(spared)
	if !w.hasTaint(w.victim, silentTaint) {
		t.Errorf("the node lacks the taint %s", silentTaint)
	}
}
