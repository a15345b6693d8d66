package quota

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clocktesting "k8s.io/utils/clock/testing"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/waiting"
)

// cacheWithQueuedPod returns a cache with a quota of one core, and a pod of one core that has passed Gate.
func cacheWithQueuedPod(t *testing.T) (*Cache, modelPod, *corev1.Pod) {
	t.Helper()
	cache := NewCache(clocktesting.NewFakeClock(time.Unix(2e9, 0)))
	cache.ledger.SetQuota(modelQuota{namespace: "ns", name: "q", cpu: 1000, pods: 2}.object())
	spec := modelPod{namespace: "ns", name: "pod", uid: "1", cpu: 1000}
	pod := spec.object()
	if refusals := cache.Enqueue(pod); len(refusals) > 0 || cache.StateOf(pod) != waiting.Queued {
		t.Fatalf("the pod is not queued: %s", ledger.Message(refusals))
	}
	return cache, spec, pod
}

func TestAnUnchangedPodIsEvaluatedOnce(t *testing.T) {
	cache, _, pod := cacheWithQueuedPod(t)
	gated := cache.waiting.Request(pod)
	if seen, _ := cache.Admit(pod); seen.Request != gated {
		t.Error("Check made a new request")
	}
}

func TestAPodThatGrowsInTheQueueIsEvaluatedAgain(t *testing.T) {
	cache, spec, _ := cacheWithQueuedPod(t)
	spec.cpu++
	if _, refusals := cache.Admit(spec.object()); len(refusals) == 0 {
		t.Error("the pod was admitted by its earlier size")
	}
}

func TestOmissionsFollowTheQuotasThatApply(t *testing.T) {
	for name, quotaName := range map[string]string{"the quota changes": "q", "one comes before it": "a", "one comes after it": "z"} {
		t.Run(name, func(t *testing.T) {
			cache, _, pod := cacheWithQueuedPod(t)
			quota := modelQuota{namespace: "ns", name: quotaName, generation: 1, cpu: 1000, pods: 2}.object()
			delete(quota.Spec.Hard, corev1.ResourcePods) // As many resources are limited as before.
			quota.Spec.Hard[corev1.ResourceLimitsMemory] = resource.MustParse("1Gi")
			cache.ledger.SetQuota(quota)
			_, refusals := cache.Admit(pod)
			if len(refusals) != 1 || refusals[0].Quota != quotaName || !strings.Contains(ledger.Message(refusals), "limits.memory") {
				t.Errorf("got %q, want only %s to ask for limits.memory", ledger.Message(refusals), quotaName)
			}
		})
	}
}

func TestNoRequestOutlastsItsPodsTimeInTheQueue(t *testing.T) {
	for name, leave := range map[string]func(*Cache, modelPod){
		"its cycle begins": func(c *Cache, p modelPod) { c.Admit(p.object()) },
		"it is deleted":    func(c *Cache, p modelPod) { c.removePod(p.object()) },
		"another scheduler binds it, and the queue learns that late": func(c *Cache, p modelPod) {
			unbound := p.object()
			p.node = "node"
			c.setPod(p.object())
			c.Enqueue(unbound)
		},
		"it is terminating": func(c *Cache, p modelPod) {
			p.deadline = c.clock.Now()
			c.setPod(p.object())
		},
	} {
		t.Run(name, func(t *testing.T) {
			cache, spec, _ := cacheWithQueuedPod(t)
			if leave(cache, spec); cache.StateOf(spec.object()) == waiting.Queued {
				t.Error("the request is still queued")
			}
		})
	}
}
