package policy

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
)

func TestAnEvictionIsBoundToItsPodAndKeepsItsError(t *testing.T) {
	refusal := apierrors.NewTooManyRequests("later", 3)
	var sent *metav1.DeleteOptions
	client := fake.NewClientset()
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		sent = action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction).DeleteOptions
		return true, nil, refusal
	})
	evictor := load(t, withArgs("{}")+"gracePeriodSeconds: 7\n").Evictor(client, false)

	err := evictor.Evict(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod", UID: "1"}}, "p", &events.FakeRecorder{})

	if !errors.Is(err, refusal) {
		t.Errorf("got the error %v", err)
	}
	if sent.Preconditions == nil || *sent.Preconditions.UID != "1" || *sent.GracePeriodSeconds != 7 {
		t.Errorf("it sent %v", sent)
	}
}
