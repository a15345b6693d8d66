package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	releasedSamples = "testdata/released/"
	reservingQuota  = releasedSamples + "schedulingquota-v0.2.0.yaml"
)

// storeQuota creates the SchedulingQuota of a sample, and gives it the sample's status.
// It returns the sample and the API server's answer.
func (w *world) storeQuota(path string) (sample, stored *v1alpha1.SchedulingQuota) {
	w.Helper()
	data, err := os.ReadFile(path)
	w.must(err)
	w.must(yaml.UnmarshalStrict(data, &sample))
	w.kubectl("create", "-f", path)

	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": sample.Status}})
	w.must(err)
	client, err := quotaclient.New(w.Config)
	w.must(err)
	stored, err = client.In(w.namespace).Patch(w.ctx, sample.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, "status")
	w.must(err)
	return sample, stored
}

func TestAReleasedQuotaWithReservationsOpensWhole(t *testing.T) {
	w := newWorld(t, 0)

	sample, stored := w.storeQuota(reservingQuota)

	if diff := cmp.Diff(sample.Spec, stored.Spec) + cmp.Diff(sample.Status, stored.Status); diff != "" {
		t.Errorf("-sample +stored:\n%s", diff)
	}
}

func TestAReservationThatWasStoredUnderTheReleasedCRDIsTakenOver(t *testing.T) {
	w := newBareWorld(t, 1)
	w.deleteCRD()
	w.must(w.Apply(w.ctx, "test/e2e/testdata/released/crd/schedulingquotas-v0.2.0.yaml"))
	sample, _ := w.storeQuota(reservingQuota)
	w.kubectl("create", "priorityclass", "high", "--value=1000")
	inScope := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.PriorityClassName = "high"
		pod.Spec.Containers[0].Resources.Limits = cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceMemory: "4Gi"})
	}
	w.must(w.Apply(w.ctx, crdManifest))

	w.scheduler(w.Kubeconfig, "{silentAfter: 0}")

	stranger := w.submit("stranger", inScope)
	w.awaitWaiting(stranger, "reserved for Engine job")
	w.awaitBound(w.worker("replacement", inScope))
	w.awaitQuota(sample.Name, "show the reservation as used", func(q *v1alpha1.SchedulingQuota) bool {
		return len(q.Status.Reservations) == 1 && len(q.Status.Reservations[0].Reserved) == 0
	})
	w.expectPending(stranger)
}

func TestAReleasedFenceRecordStillDatesItsTaint(t *testing.T) {
	const node = "shut-down"
	w := newBareWorld(t, 2)
	_, err := w.Kubectl(w.ctx, "create", "-f", releasedSamples+"node/fenced-v0.2.0.yaml")
	w.must(err)
	w.kubectl("label", "node", node, corev1.LabelTopologyZone+"="+w.zone, "--overwrite")
	record := func() string {
		n, err := w.Client.CoreV1().Nodes().Get(w.ctx, node, metav1.GetOptions{})
		w.must(err)
		return n.Annotations[verdict.FenceRecordAnnotation]
	}
	released := record()
	exclusive := w.createPod("exclusive", cluster.OnNode(node), singleWriter)
	w.terminate(exclusive)

	descheduler := w.descheduler(w.policy(nil), longRunning)

	w.awaitGone(exclusive)
	w.stop(descheduler)
	if now := record(); now != released {
		t.Errorf("the record %s was rewritten as %s", released, now)
	}

	// The control: without the record, the node may have booted under the taint.
	w.kubectl("annotate", "node", node, verdict.FenceRecordAnnotation+"-")
	control := w.createPod("control", cluster.OnNode(node), singleWriter)
	w.terminate(control)
	w.pass(nil)
	w.expectHeld(control, shutdownTaint+" is no fence")
}
