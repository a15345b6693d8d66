package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/test/cluster"
)

// admitQuota returns what the API server would store for a spec in YAML, as the programs would decode it.
func (w *world) admitQuota(spec string) (*v1alpha1.SchedulingQuota, error) {
	w.Helper()
	body, err := yaml.YAMLToJSON([]byte("{apiVersion: lifeboat.dev/v1alpha1, kind: SchedulingQuota, metadata: {name: tried}, spec: " + spec + "}"))
	w.must(err)
	result := w.Client.Discovery().RESTClient().Post().AbsPath("/apis/lifeboat.dev/v1alpha1/namespaces", w.namespace, quotaclient.Resource).
		Param("dryRun", metav1.DryRunAll).Param("fieldValidation", metav1.FieldValidationStrict).
		SetHeader("Content-Type", "application/json").Body(body).Do(w.ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	var q v1alpha1.SchedulingQuota
	if err := json.Unmarshal(data, &q); err != nil {
		w.Fatalf("%s is accepted, and cannot be decoded: %v", spec, err)
	}
	return &q, nil
}

// expectQuotaRefused returns the API server's message.
func (w *world) expectQuotaRefused(spec string, parts ...string) string {
	w.Helper()
	_, err := w.admitQuota(spec)
	if err == nil {
		w.Errorf("%s was accepted", spec)
		return ""
	}
	w.contains("the refusal of "+spec, err.Error(), parts...)
	return err.Error()
}

func TestAnInvalidQuotaIsRefusedWithItsField(t *testing.T) {
	w := newWorld(t, 0)
	w.must(w.applyQuota("valid", `{hard: {cpu: 1, requests.memory: 1Gi, limits.ephemeral-storage: 1e9, hugepages-2Mi: 4Mi, requests.nvidia.com/gpu: "2", pods: 0}}`))
	for spec, field := range map[string]string{
		`{}`:                                   "spec.hard",
		`{hard: {}}`:                           "spec.hard",
		`{hard: {cpu: lots}}`:                  "spec.hard.cpu",
		`{hard: {cpu: 0.5}}`:                   "spec.hard.cpu",
		`{hard: {cpu: "1e1.5"}}`:               "spec.hard",
		`{hard: {cpu: 1}, discount: All}`:      "spec.discount",
		`{hard: {cpu: 1}, discont: None}`:      "spec.discont",
		`{hard: {cpu: 1}, scopes: [Stranded]}`: "spec.scopes[0]",

		`{hard: {cpu: 1}, scopes: [Terminating, NotTerminating]}`:                                         "spec.scopes",
		`{hard: {cpu: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In}]}}`: "matchExpressions[0].values",
	} {
		w.expectQuotaRefused(spec, field)
	}
}

func TestARefusedLimitIsNamedByItsKey(t *testing.T) {
	w := newWorld(t, 0)
	for limits, parts := range map[string][]string{
		`requests.storage: 1Gi`:               {`cannot limit ["requests.storage"]`, "kubectl lifeboat convert"},
		`count/pods: 1`:                       {`cannot limit ["count/pods"]`},
		`nvidia.com/gpu: 1`:                   {`cannot limit ["nvidia.com/gpu"]`},
		`requests.kubernetes.io/batteries: 1`: {`cannot limit ["requests.kubernetes.io/batteries"]`},
		`services: 1, secrets: 1`:             {`"services"`, `"secrets"`},
		`"two\nlines": 1`:                     {`cannot limit ["two\nlines"]`},
		`cpu: -1`:                             {`must not be negative: ["cpu"]`},
		`cpu: "-1", memory: -1Gi`:             {"must not be negative", `"cpu"`, `"memory"`},
		`cpu: "1e999"`:                        {`below 1e24: ["cpu"]`},
	} {
		message := w.expectQuotaRefused("{hard: {limits.memory: 1Gi, "+limits+"}}", append(parts, "spec.hard")...)
		if strings.Contains(message, `"limits.memory"`) {
			t.Errorf("a valid key is blamed: %s", message)
		}
	}
	w.expectQuotaRefused(`{hard: {pods: 1, cpu: 1}, scopes: [BestEffort]}`, "spec.hard", `can only limit pods, not ["cpu"]`)

	// As many keys as a quota may have stay within the API server's budget for a message.
	var limits, keys []string
	for i := range 30 {
		key := fmt.Sprintf("replicated-ssd-%d.storageclass.storage.k8s.io/persistentvolumeclaims", i)
		limits, keys = append(limits, key+": 1"), append(keys, key)
	}
	w.expectQuotaRefused("{hard: {"+strings.Join(limits, ", ")+"}}", keys...)
}

func TestReserveForTakesEveryDurationAndNothingElse(t *testing.T) {
	w := newWorld(t, 0)
	accepted := map[string]time.Duration{
		"null": v1alpha1.DefaultReserveFor, `"0"`: 0, "90s": 90 * time.Second, "1.5h": 90 * time.Minute, "250us": 250 * time.Microsecond,
	}
	for _, d := range []time.Duration{0, 1, 1500, 500 * time.Microsecond, 1500 * time.Microsecond, 1500 * time.Millisecond, 2 * time.Minute, 36 * time.Hour, math.MaxInt64} {
		marshalled, err := json.Marshal(metav1.Duration{Duration: d})
		w.must(err)
		accepted[string(marshalled)] = d
	}
	for value, want := range accepted {
		if q, err := w.admitQuota("{hard: {pods: 1}, reserveFor: " + value + "}"); err != nil {
			t.Errorf("%s: %v", value, err)
		} else if got := q.Spec.ReserveFor.Duration; got != want {
			t.Errorf("%s is stored as %s, want %s", value, got, want)
		}
	}

	for _, value := range []string{
		"-1s", `"120"`, "120", "0", "1.5", "true", "2 minutes", "1d", "2M", `""`, `" 2m"`, `"2m\n"`, "m", "1.s.5",
		"2562048h", "2562047h47m16.854775808s", "9223372036854775808ns", "2000000h2000000h", strings.Repeat("9", 40) + "s",
	} {
		w.expectQuotaRefused("{hard: {pods: 1}, reserveFor: "+value+"}", "spec.reserveFor")
	}

	q, err := w.admitQuota("{hard: {pods: 1}}")
	w.must(err)
	if got := q.Spec.ReserveFor; got == nil || got.Duration != 2*time.Minute {
		t.Errorf("the default is %v, want 2m", got)
	}
}

func TestAQuotaStoredUnderTheReleasedCRDOpensUnchanged(t *testing.T) {
	w := newBareWorld(t, 0)
	w.deleteCRD()
	w.must(w.Apply(w.ctx, "test/e2e/testdata/released/crd/schedulingquotas-v0.1.0.yaml"))
	w.kubectl("create", "-f", "testdata/released/schedulingquota-v0.1.0.yaml")
	client, err := quotaclient.New(w.Config)
	w.must(err)
	quotas := client.In(w.namespace)
	before, err := quotas.Patch(w.ctx, "every-field", types.MergePatchType, []byte(`{"status": {
		"used": {"pods": "8"}, "discounted": {"pods": "1"}, "discountedPodCount": 1, "waitingPodCount": 2,
		"discountedPods": [{"name": "worker", "node": "dead", "reason": "NodeDown"}],
		"summary": {"used": "pods: 8/8", "discounted": "pods: 1"},
		"conditions": [{"type": "Observed", "status": "True", "reason": "Counted", "message": "Counted", "observedGeneration": 1, "lastTransitionTime": "2030-01-01T00:00:00Z"}]
	}}`), metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, "status")
	w.must(err)
	if before.Spec.ReserveFor != nil {
		t.Fatal("the released CRD already has reserveFor")
	}

	w.must(w.Apply(w.ctx, crdManifest))

	var after *v1alpha1.SchedulingQuota
	w.must(cluster.Eventually(w.ctx, "the new schema to be served", func(ctx context.Context) (bool, error) {
		after, err = quotas.Get(ctx, before.Name, metav1.GetOptions{})
		return err == nil && after.Spec.ReserveFor != nil, err
	}))
	before.Spec.ReserveFor = &metav1.Duration{Duration: v1alpha1.DefaultReserveFor}
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("-before +after:\n%s", diff)
	}
	// It is also still valid.
	w.kubectl("patch", "schedulingquota", before.Name, "--type=merge", "-p", `{"spec": {"hard": {"pods": 9}}}`)
}
