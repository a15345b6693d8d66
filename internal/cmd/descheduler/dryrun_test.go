package descheduler

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func TestALongDryRunLogsEachVerdictOnceWhenItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := metav1.Now()
		client := fake.NewClientset(
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "dead", UID: "node", CreationTimestamp: now}},
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web", UID: "pod", DeletionTimestamp: &now}, Spec: corev1.PodSpec{NodeName: "dead"}})
		rules := verdict.Rules{ForceRemove: verdict.All, ForceRemoveAfter: 70 * time.Second, MaxNotReadyNodes: intstr.FromInt32(1)}
		logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true)))
		ctx, stop := context.WithCancel(klog.NewContext(t.Context(), logger))
		defer stop()

		go dryRunForever(ctx, judge.Options{Profiles: []*judge.Profile{{Rules: rules}}, CacheOptions: cluster.CacheOptions{API: cluster.API{Client: client}, Clock: clock.RealClock{}}}, judge.Limits{})
		time.Sleep(71 * time.Second)

		log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
		if strings.Count(log, "WaitingToRemove") != 1 || strings.Count(log, "RemovalDue") != 1 {
			t.Errorf("the log is:\n%s", log)
		}
		for _, action := range client.Actions() {
			if verb := action.GetVerb(); verb != "get" && verb != "list" && verb != "watch" {
				t.Errorf("it sent %s %s", verb, action.GetResource().Resource)
			}
		}
	})
}
