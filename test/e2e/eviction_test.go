package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"
	"sigs.k8s.io/descheduler/pkg/descheduler"
	"sigs.k8s.io/descheduler/pkg/features"
	"sigs.k8s.io/descheduler/pkg/framework/pluginregistry"

	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
	"lifeboat.dev/lifeboat/test/cluster"
)

func (w *world) budget(name, app string) {
	w.Helper()
	w.kubectl("create", "poddisruptionbudget", name, "--selector", cluster.AppLabel+"="+app, "--min-available=1")
	w.eventually("the budget to count its pod", func() bool {
		budget, err := w.Client.PolicyV1().PodDisruptionBudgets(w.namespace).Get(w.ctx, name, metav1.GetOptions{})
		return err == nil && budget.Status.ObservedGeneration == budget.Generation && budget.Status.ExpectedPods > 0
	})
}

func TestARefusedEvictionIsNamedAndIsNoFailure(t *testing.T) {
	w := newWorld(t, 4)
	guarded, twice, denied, free := w.deployment("guarded"), w.deployment("twice"), w.deployment("denied"), w.deployment("free")
	w.budget("last-one", "guarded")
	w.budget("one", "twice")
	w.budget("other", "twice")
	w.must(w.ApplyYAML(w.ctx, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction], resourceNames: [%[2]s]}]
  validations: [{expression: "false", message: ask the owner first}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, w.namespace, denied.Name)))
	w.eventually("the admission policy to take effect", func() bool {
		err := w.Client.CoreV1().Pods(w.namespace).EvictV1(w.ctx, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: w.namespace, Name: denied.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		})
		return err != nil && strings.Contains(err.Error(), "ask the owner first")
	})
	w.killVictim()

	w.pass(nil)
	w.pass(nil)

	w.expectGone(free)
	w.expectUntouched(guarded, twice, denied)
	w.expectEvent(guarded.UID, corev1.EventTypeWarning, "EvictionBlocked", "PodDisruptionBudget last-one", "AlwaysAllow")
	w.expectEvent(twice.UID, corev1.EventTypeWarning, "EvictionBlocked", "one, other")
	w.expectEvent(denied.UID, corev1.EventTypeWarning, "EvictionBlocked", w.namespace, "ask the owner first")
	w.contains("status", w.status(nil), "EvictionBlocked", "last-one")

	w.must(w.descheduler(w.policy(nil), longRunning).WaitOutput(w.ctx, "PodDisruptionBudget last-one"))
	w.kubectl("delete", "pdb", "last-one")
	w.awaitGone(guarded)
}

func TestASlowEvictionDelaysNoOtherPod(t *testing.T) {
	w := newWorld(t, 4)
	slow, quick, terminating := w.pod("a-slow"), w.pod("b-quick"), w.pod("c-terminating")
	w.killVictim()
	w.terminate(terminating)
	// The eviction is answered only after the others have gone.
	_, viaProxy := w.proxy(interject(func(r cluster.Request) bool { return r.Subresource == "eviction" && r.Name == slow.Name }, func() { w.awaitGone(quick, terminating) }))

	w.pass(nil, viaProxy)

	w.expectGone(slow)
}

func TestASingleRunThatIsSlowButMakesProgressGoesOn(t *testing.T) {
	w := newWorld(t, 4)
	pod := w.pod("slow")
	w.killVictim()
	w.terminate(pod)
	_, viaProxy := w.proxy(func(r cluster.Request) cluster.Fault {
		if r.IsWrite() && r.Resource == "pods" {
			return cluster.Fault{Before: func() { time.Sleep(7 * time.Second) }}
		}
		return cluster.Fault{}
	})

	w.pass(nil, viaProxy)

	w.expectGone(pod)
}

func TestEvictionLimitsApplyUntilTheIntervalResetsThem(t *testing.T) {
	w := newWorld(t, 4)
	pods := []*corev1.Pod{w.pod("a"), w.pod("b"), w.pod("c")}
	w.killVictim()
	policy := w.policy(nil, "maxNoOfPodsToEvictPerNode: 1")

	w.expectExit(0, w.descheduler(policy))
	if left := len(w.pods()); left != 2 {
		t.Fatalf("%d pods are left after one pass, want 2", left)
	}
	w.descheduler(policy, "--descheduling-interval=2s")
	w.awaitGone(pods...)
}

func TestDefaultEvictorBoundsEvictionButNotRemoval(t *testing.T) {
	w := newWorld(t, 4)
	alone, terminating := w.deployment("alone"), w.deployment("terminating")
	w.killVictim()
	w.terminate(terminating)
	evictor := func(fields string) string {
		return w.file("policy.yaml", strings.Replace(w.policyText(nil), "{podProtections: {defaultDisabled: [PodsWithLocalStorage]}}", fields, 1))
	}

	w.expectExit(0, w.descheduler(evictor("{minReplicas: 2}")))
	w.expectExit(0, w.descheduler(evictor("{podProtections: {extraEnabled: [PodsWithoutPDB]}}")))
	w.expectGone(terminating)
	w.expectUntouched(alone)

	w.expectExit(0, w.descheduler(evictor("{nodeFit: true}")))
	w.expectGone(alone)
}

func TestADryRunWritesNothingAndAgreesWithTheRealRun(t *testing.T) {
	w := newWorld(t, 4)
	pods := []*corev1.Pod{
		w.pod("evicted"), w.pod("exclusive", singleWriter), w.pod("guarded"), w.pod("out", optedOut),
		w.pod("tolerant", tolerating(nil)), w.pod("z-over-the-limit"), w.pod("terminating"),
	}
	w.budget("budget", "guarded")
	w.killVictim()
	w.terminate(pods[6])
	w.taint(w.nodes[1], corev1.Taint{Key: "lifeboat.dev/fenced"})
	proxy, viaProxy := w.proxy(nil)

	limited := w.expectExit(0, w.descheduler(w.policy(nil, "maxNoOfPodsToEvictTotal: 3"), "--dry-run", viaProxy))
	output := w.expectExit(0, w.descheduler(w.withStockPlugin(), "--dry-run", viaProxy))
	w.must(w.descheduler(w.policy(nil), "--dry-run", viaProxy, longRunning, "--leader-elect").WaitOutput(w.ctx, "Dry run: verdict"))

	if i := slices.IndexFunc(proxy.Requests(), cluster.Request.IsWrite); i >= 0 {
		t.Errorf("a dry run sent %s", proxy.Requests()[i])
	}
	w.contains("the dry run", limited, `reason="EvictionLimit"`)
	w.contains("the dry run", output, `reason="EvictionBlocked"`, "would change Lifeboat's taints")
	w.pass(nil)
	for _, pod := range pods {
		line := regexp.MustCompile(`.*Dry run: verdict.*pod="` + w.namespace + "/" + pod.Name + `".*`).FindString(output)
		now := w.current(pod)
		removed, evicted := now == nil, now == nil || now.DeletionTimestamp != nil
		if line == "" || strings.Contains(line, `ction="Remove"`) != removed || strings.Contains(line, ` action="Leave"`) == evicted {
			t.Errorf("pod %s: evicted %t and removed %t, but the dry run said: %s", pod.Name, evicted, removed, line)
		}
	}
}

// withStockPlugin adds PodLifeTime, for pods labelled as old, to our profile.
func (w *world) withStockPlugin() string {
	return w.file("policy.yaml", strings.NewReplacer(
		"enabled: [", "enabled: [PodLifeTime, ",
		"    plugins:", "      - name: PodLifeTime\n        args: {maxPodLifeTimeSeconds: 1, labelSelector: {matchLabels: {app: old}}}\n    plugins:",
	).Replace(w.policyText(nil)))
}

func TestAStockPluginInTheSamePolicyWorks(t *testing.T) {
	t.Parallel()
	for name, flags := range modes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 4)
			stranded, old := w.pod("stranded"), w.pod("old", cluster.OnNode(w.nodes[1].Name))
			w.killVictim()

			if process := w.descheduler(w.withStockPlugin(), flags...); flags == nil {
				w.expectExit(0, process)
			}

			w.awaitGone(stranded, old)
		})
	}
}

func TestThePluginWorksInUpstreamsOwnLoop(t *testing.T) {
	w := newWorld(t, 4)
	replaceable, exclusive := w.deployment("web"), w.statefulSet("db")
	w.killVictim()

	descheduler.SetupPlugins()
	notreadynodes.Register(pluginregistry.PluginRegistry)
	server, err := options.NewDeschedulerServer()
	w.must(err)
	server.DefaultFeatureGates = features.DefaultMutableFeatureGate
	server.ClientConnection.Kubeconfig, server.ClientConnection.QPS, server.ClientConnection.Burst = w.Kubeconfig, 100, 100
	server.PolicyConfigFile = w.policy(args{"nodeSelector": corev1.LabelTopologyZone + "=" + w.zone})
	w.must(descheduler.Run(w.ctx, server))

	w.expectGone(replaceable)
	w.expectKept(exclusive)
	w.expectEvent(replaceable.UID, corev1.EventTypeNormal, "ForceRemoved")
}
