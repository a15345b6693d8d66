package install_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"lifeboat.dev/lifeboat/test/cluster"
)

const enforced = "enforced"

// outcome is the scheduler that an admitted pod has, or else part of its refusal.
type outcome struct{ scheduler, refusal string }

func testAdmission(t *testing.T, s site, own corev1.Pod) {
	must(t, s.CreateNamespace(t.Context(), enforced))
	s.kubectl(t, "label", "namespace", enforced, namespace, "lifeboat.dev/enforce-quota=true")

	untouched := outcome{scheduler: corev1.DefaultSchedulerName}
	otherScheduler := outcome{refusal: "set spec.schedulerName to lifeboat-scheduler"}
	caught := otherScheduler
	if s.servesMutatingPolicies(t) {
		caught = outcome{scheduler: schedulerName}
	}

	daemonSet, err := s.Client.AppsV1().DaemonSets(enforced).Create(t.Context(),
		cluster.NewDaemonSet(enforced, "agent", cluster.WithNodeSelector(map[string]string{corev1.LabelHostname: "a"})), metav1.CreateOptions{})
	must(t, err)
	pretender := cluster.NewPod(enforced, "p")
	pretender.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(daemonSet, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}

	ownLike := func(account string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p", Labels: own.Labels}, Spec: *own.Spec.DeepCopy()}
		pod.Spec.NodeName, pod.Spec.ServiceAccountName = "", account
		return pod
	}

	s.kubectl(t, "create", "clusterrolebinding", "developer", "--clusterrole=admin", "--user=developer")
	developer := s.clientAs(t, "developer")

	// Each namespace's refusals come first: they show that its label has taken
	// effect, without which any pod would be left untouched.
	for _, test := range []struct {
		name string
		pod  *corev1.Pod
		want outcome
	}{
		{"a pod that names another scheduler", cluster.NewPod(enforced, "p", cluster.WithScheduler("other")), otherScheduler},
		{"a pod that names its node", cluster.NewPod(enforced, "p", cluster.WithScheduler(schedulerName), cluster.OnNode("a")), outcome{refusal: "not spec.nodeName"}},
		{"a pod that names no scheduler", cluster.NewPod(enforced, "p"), caught},
		{"a pod that only claims to be a DaemonSet's", pretender, caught},
		{"a pod that names Lifeboat's scheduler", cluster.NewPod(enforced, "p", cluster.WithScheduler(schedulerName)), outcome{scheduler: schedulerName}},
		{"a pod in an unlabelled namespace", cluster.NewPod(tenant, "p", cluster.OnNode("a")), untouched},
		{"another's pod in Lifeboat's namespace", ownLike("default"), caught},
		{"Lifeboat's own pod", ownLike(own.Spec.ServiceAccountName), untouched},
	} {
		t.Run(test.name, func(t *testing.T) { waitAdmission(t, developer, test.pod, test.want) })
	}

	t.Run("a mirror pod", func(t *testing.T) {
		kubelet := s.clientAs(t, "developer", "system:nodes")
		waitAdmission(t, kubelet, cluster.NewPod(enforced, "p", cluster.OnNode("a"), cluster.WithAnnotation(corev1.MirrorPodAnnotationKey, "hash")), untouched)
	})

	t.Run("a DaemonSet's pod", func(t *testing.T) {
		s.kubectl(t, "delete", "pods", "--namespace", enforced, "--all") // One may have come before the label took effect.
		pods, err := s.WaitRunning(t.Context(), enforced, daemonSet.Name, 1)
		must(t, err)
		if got := pods[0].Spec.SchedulerName; got != corev1.DefaultSchedulerName {
			t.Errorf("it was given to %s", got)
		}
	})
}

func (s site) clientAs(t *testing.T, user string, groups ...string) kubernetes.Interface {
	t.Helper()
	config := rest.CopyConfig(s.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	return client
}

// waitAdmission polls, because the API server learns of policies and namespace
// labels through caches.
func waitAdmission(t *testing.T, client kubernetes.Interface, pod *corev1.Pod, want outcome) {
	t.Helper()
	must(t, cluster.Eventually(t.Context(), fmt.Sprintf("the outcome %+v", want), func(ctx context.Context) (bool, error) {
		admitted, err := client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		switch {
		case err != nil && want.refusal != "" && strings.Contains(err.Error(), want.refusal):
			return true, nil
		case err != nil:
			return false, err
		case admitted.Spec.SchedulerName != want.scheduler:
			return false, fmt.Errorf("it was admitted for %s", admitted.Spec.SchedulerName)
		}
		return true, nil
	}))
}

func (s site) servesMutatingPolicies(t *testing.T) bool {
	t.Helper()
	served, err := s.Client.Discovery().ServerResourcesForGroupVersion("admissionregistration.k8s.io/v1")
	must(t, err)
	return slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool {
		return resource.Kind == "MutatingAdmissionPolicy"
	})
}
