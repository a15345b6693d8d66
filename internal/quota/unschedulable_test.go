package quota

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

func TestOnlyAsManyPodsAreUnschedulableAsTheQuotaCouldAdmit(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(2e9, 0))
	cache := NewCache(clock)
	onPod, onNode, onQuota := cache.handlers()
	pod := func(name, owner, node string) *corev1.Pod {
		return (&modelPod{namespace: "ns", name: name, uid: name, owner: owner, node: node, cpu: 1}).object()
	}
	quota := modelQuota{namespace: "ns", name: "q", cpu: 1000, pods: 2, mode: v1alpha1.DiscountStranded, reserveFor: time.Minute}
	lost, first, second := pod("lost", "job", "dead"), pod("first", "", ""), pod("second", "", "")
	onNode.OnAdd(nodeObject("dead", true), true)
	onQuota.OnAdd(quota.object(), true)
	onPod.OnAdd(lost, true)
	cache.startReserving()
	onPod.OnDelete(lost)

	if !cache.MarkUnschedulable(first) || cache.MarkUnschedulable(second) {
		t.Fatal("of two pods with room for one, only the first should be unschedulable")
	}
	if !cache.MarkUnschedulable(pod("replacement", "job", "")) {
		t.Error("a replacement may not ask for a node for the room that is kept for it")
	}
	if woken := cache.review().Wake; len(woken) > 0 {
		t.Errorf("with nothing changed, %d pods were woken", len(woken))
	}

	onPod.OnDelete(first)
	onPod.OnDelete(pod("replacement", "job", ""))
	if woken := cache.review().Wake; len(woken) != 1 || woken[0].UID != second.UID || !cache.MarkUnschedulable(second) {
		t.Fatalf("the second pod has not taken the place of the first: %d pods were woken", len(woken))
	}

	onPod.OnAdd(pod("filler", "", "dead"), false)
	if cache.review(); !cache.StateOf(second).IsWaiting() {
		t.Error("a pod is still unschedulable although its quota is full")
	}
	onPod.OnDelete(pod("filler", "", "dead"))
	if woken := cache.review().Wake; len(woken) != 1 {
		t.Errorf("with its room back, %d pods were woken: the surplus pod is still counted as unschedulable", len(woken))
	}
}
