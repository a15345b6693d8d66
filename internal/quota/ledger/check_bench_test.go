package ledger_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// BenchmarkQuotaCheck does what the scheduler does for one pod: it checks it in
// PreFilter, checks and charges it in Reserve, and in the end lets it go.
//
// Both namespaces are in one ledger, or the garbage collector's work on a larger
// heap would pass for a cost of the check.
func BenchmarkQuotaCheck(b *testing.B) {
	l := ledger.New(time.Now())
	l.SetNode("up", false)
	l.SetNode("down", true)
	small, large := fillNamespace(l, 100), fillNamespace(l, 100_000)
	for _, namespace := range []string{small, large} {
		b.Run(namespace, func(b *testing.B) {
			pod := benchmarkPod(namespace, "new")
			for b.Loop() {
				request := ledger.Request{Pod: pod}
				if refusals := append(l.Check(&request), l.Check(&request)...); len(refusals) > 0 {
					b.Fatal(refusals)
				}
				l.Assume(&request, "up")
				l.Forget(&request)
			}
			last := &ledger.Request{Pod: pod}
			l.Assume(last, "up")
			defer l.Forget(last)
			if len(l.Check(&ledger.Request{Pod: benchmarkPod(namespace, "one too many")})) == 0 {
				b.Fatal("the quota admits a pod although it is full")
			}
		})
	}
}

// fillNamespace adds a namespace with room for one pod more, and returns its name.
// A tenth of its pods are stranded, and so discounted.
func fillNamespace(l *ledger.Ledger, pods int) string {
	namespace, room := fmt.Sprint("pods=", pods), int64(pods-pods/10+1)
	l.SetQuota(&v1alpha1.SchedulingQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "strict"},
		Spec: v1alpha1.SchedulingQuotaSpec{Hard: corev1.ResourceList{
			corev1.ResourceRequestsCPU:    *resource.NewQuantity(room, resource.DecimalSI),
			corev1.ResourceRequestsMemory: *resource.NewQuantity(room<<30, resource.BinarySI),
			corev1.ResourcePods:           *resource.NewQuantity(room, resource.DecimalSI),
		}},
	})
	for i := range pods {
		pod := benchmarkPod(namespace, fmt.Sprint("pod-", i))
		if pod.Spec.NodeName = "up"; i%10 == 0 {
			pod.Spec.NodeName, pod.DeletionTimestamp = "down", &metav1.Time{Time: time.Now()}
		}
		l.SetPod(pod)
	}
	return namespace
}

var benchmarkContainers = []corev1.Container{{Resources: corev1.ResourceRequirements{
	Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi")},
}}}

func benchmarkPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{Containers: benchmarkContainers},
	}
}
