package terminatingquota

import (
	"runtime"
	"testing"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota"
)

// No event follows for a pod whose deletion was delivered before the queue took it in.
func TestPreEnqueueKeepsNothingOfAPodThatIsGone(t *testing.T) {
	synced := make(chan struct{})
	close(synced)
	p := &plugin{
		lifetime: t.Context(), synced: synced, cache: quota.NewCache(clock.RealClock{}),
		pods: corelisters.NewPodLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)),
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod", UID: "1"}}
	kept := weak.Make(pod)
	if status := p.PreEnqueue(t.Context(), pod); !status.IsSuccess() {
		t.Fatal(status)
	}
	if runtime.GC(); kept.Value() != nil {
		t.Error("the plugin still refers to the pod")
	}
	runtime.KeepAlive(p)
}
