package events

import (
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/apicall"
)

func TestAnEventOutlivesATransientFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, overloaded := fake.NewClientset(), true
		client.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
			return overloaded, nil, apierrors.NewServiceUnavailable("later")
		})
		w := NewWriter(client, apicall.Caller{}, clock.RealClock{})
		w.Add(t.Context(), Event{Subject: Node("a", "1"), Reason: "Once"})
		if w.Flush(t.Context()) == nil {
			t.Fatal("the failure was not reported")
		}

		overloaded = false
		if err := w.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}

		if list, err := client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 1 {
			t.Errorf("got %v, %v", list, err)
		}
	})
}

func TestTheNameIsValidForTheLongestSubject(t *testing.T) {
	name := Event{Subject: corev1.ObjectReference{Name: strings.Repeat("a-", 126) + "a"}}.name()
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		t.Errorf("%s: %v", name, problems)
	}
}
