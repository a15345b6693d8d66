package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// convertSamples are the inputs of the command's golden files.
const convertSamples = "../../internal/cmd/kubectl/testdata/convert/"

// convert returns what kubectl lifeboat convert prints for this namespace.
func (w *world) convert(arguments ...string) string {
	w.Helper()
	process := w.cli("", append([]string{"convert"}, arguments...)...)
	w.expectExit(0, process)
	return process.Stdout()
}

// convertOffline converts a manifest with no kubeconfig.
func (w *world) convertOffline(manifest string) string {
	w.Helper()
	process := w.start("kubectl-lifeboat", cluster.Command{
		Args: []string{"convert", "-f", "-"}, Stdin: strings.NewReader(manifest), Env: []string{"KUBECONFIG=", "HOME=" + w.TempDir()},
	})
	w.expectExit(0, process)
	return process.Stdout()
}

func (w *world) applyConverted(output string, flags ...string) {
	w.Helper()
	w.kubectl(append([]string{"apply", "-f", w.file("converted.yaml", output)}, flags...)...)
}

func (w *world) expectNativeLimits(name string, want map[corev1.ResourceName]string) {
	w.Helper()
	native, err := w.Client.CoreV1().ResourceQuotas(w.namespace).Get(w.ctx, name, metav1.GetOptions{})
	w.must(err)
	if diff := cmp.Diff(cluster.Resources(want), native.Spec.Hard); diff != "" {
		w.Errorf("ResourceQuota %s, -want +got:\n%s", name, diff)
	}
}

func TestConvertGivesANamespaceHeadroomOnce(t *testing.T) {
	w := newWorld(t, 1)
	w.must(w.CreateResourceQuota(w.ctx, cluster.NewResourceQuota(w.namespace, "team", map[corev1.ResourceName]string{
		"requests.cpu": "4", "count/pods": "1", "requests.nvidia.com/gpu": "0", "requests.storage": "10Gi",
	})))
	w.pod("as-large-as-the-quota", cluster.WithRequests(map[corev1.ResourceName]string{corev1.ResourceCPU: "4"}))
	proxy, viaProxy := w.proxy(nil)

	output := w.convert(viaProxy)

	if requests := proxy.Requests(); len(requests) == 0 || slices.ContainsFunc(requests, cluster.Request.IsWrite) {
		t.Errorf("it should only read, and sent %v", requests)
	}
	w.applyConverted(output)
	w.awaitSums("team", "pods: 1/1, requests.cpu: 4/4, requests.nvidia.com/gpu: 0/0", "none", 0)
	w.kubectl("wait", "schedulingquota/team", "--for=condition=NativeQuotaHeadroom=True", "--timeout=2m")
	w.awaitWaiting(w.submit("replacement"), "SchedulingQuota team is full")

	w.applyConverted(w.convert())
	w.applyConverted(w.convertOffline(w.kubectl("get", "resourcequotas", "-o", "yaml")))
	w.expectNativeLimits("team", map[corev1.ResourceName]string{"requests.cpu": "8", "count/pods": "2", "requests.nvidia.com/gpu": "0", "requests.storage": "10Gi"})

	w.kubectl("patch", "schedulingquota", "team", "--type=merge", "-p", `{"spec": {"hard": {"requests.cpu": "6"}, "discount": "None"}}`)
	w.applyConverted(w.convert())
	w.expectNativeLimits("team", map[corev1.ResourceName]string{"requests.cpu": "12", "count/pods": "2", "requests.nvidia.com/gpu": "0", "requests.storage": "10Gi"})
	if spec := w.kubectl("get", "schedulingquota", "team", "-o", `jsonpath={.spec.hard.requests\.cpu} {.spec.discount}`); spec != "6 None" {
		t.Errorf("the SchedulingQuota was changed to %q", spec)
	}
}

func TestWhatConvertPrintsIsApplied(t *testing.T) {
	w := newWorld(t, 0)
	for sample, want := range map[string]string{
		"team.yaml":   "team",
		"scoped.yaml": "batch best-effort high-priority no-cross-namespace repeated-scope",
		"odd.yaml":    "aliases annotated devices pod-objects",
	} {
		w.run(sample, func(w *world) {
			w = w.inNewNamespace()
			w.kubectl("apply", "-f", convertSamples+sample)
			metadata := func() string {
				return w.kubectl("get", "resourcequotas", "-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.labels} {.metadata.annotations.note}{"\n"}{end}`)
			}
			before := metadata()

			w.applyConverted(w.convert("-f", convertSamples+sample), "--dry-run=server")
			w.applyConverted(w.convert())

			if got := w.kubectl("get", "schedulingquotas", "-o", "jsonpath={.items[*].metadata.name}"); got != want {
				w.Errorf("the SchedulingQuotas are %q, want %q", got, want)
			}
			if diff := cmp.Diff(before, metadata()); diff != "" {
				w.Errorf("the ResourceQuotas' metadata, -before +after:\n%s", diff)
			}
			w.kubectl("wait", "schedulingquotas", "--all", "--for=condition=NativeQuotaHeadroom=True", "--timeout=2m")
		})
	}
}

func TestConvertTakesExactlyWhatTheCRDTakes(t *testing.T) {
	w := newWorld(t, 0)
	repeat := func(count int, format string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ", ")
	}
	selecting := func(expressions string) string {
		return "{hard: {pods: 1}, scopeSelector: {matchExpressions: [" + expressions + "]}}"
	}
	class := func(name string) string { return "{scopeName: PriorityClass, operator: NotIn, values: [" + name + "]}" }
	specs := []string{
		"{hard: {" + repeat(30, "requests.example.com/device-%d: 1") + "}}",
		"{hard: {" + repeat(31, "requests.example.com/device-%d: 1") + "}}",
		selecting(repeat(16, class("class-%d"))), selecting(repeat(17, class("class-%d"))),
		selecting(class(strings.Repeat("a", 63))), selecting(class(strings.Repeat("a", 64))), selecting(class("High")),
		"{hard: {requests.nvidia.com/gpu: 1}, scopes: [BestEffort]}",
	}
	for _, scope := range []string{"Terminating", "NotTerminating", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"} {
		specs = append(specs, "{hard: {requests.nvidia.com/gpu: 1}, scopes: ["+scope+"]}")
	}
	for _, key := range []string{
		"pods", "cpu", "memory", "ephemeral-storage", "requests.cpu", "requests.memory", "requests.ephemeral-storage",
		"limits.cpu", "limits.memory", "limits.ephemeral-storage", "hugepages-2Mi", "requests.hugepages-1Gi", "hugepages-0.5Gi",
		"requests.nvidia.com/gpu", "requests.nvidia.com/mig-1g.5gb", "requests.rdma/hca_shared", "limits.nvidia.com/gpu", "nvidia.com/gpu",
		"requests.deviceclass.resource.kubernetes.io/gpu.example.com", "gpu.example.com.deviceclass.resource.k8s.io/devices",
		"requests.kubernetes.io/batteries", "hugepages-a.example.com/b", "requests.storage", "gold.storageclass.storage.k8s.io/requests.storage",
		"persistentvolumeclaims", "services", "services.loadbalancers", "secrets", "count/jobs.batch", "openshift.io/imagestreams",
	} {
		specs = append(specs, "{hard: {"+key+": 1}}")
	}

	var manifest strings.Builder
	for i, spec := range specs {
		fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q%d}, spec: %s}\n", i, spec)
	}
	printed := w.kubectl("create", "--dry-run=server", "-o", "name", "-f", w.file("converted.yaml", w.convertOffline(manifest.String())))

	for i, spec := range specs {
		_, refusal := w.admitQuota(spec)
		if converted := strings.Contains(printed, fmt.Sprintf("schedulingquota.lifeboat.dev/q%d\n", i)); converted != (refusal == nil) {
			t.Errorf("%s: converted is %t, and the API server's refusal is %v", spec, converted, refusal)
		}
	}
}
