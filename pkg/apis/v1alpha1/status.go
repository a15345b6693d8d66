package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of a SchedulingQuota's conditions.
const (
	// ConditionObserved is True once a scheduler has taken up the quota. Its
	// observedGeneration tells which version of the spec that was.
	ConditionObserved = "Observed"
	// ConditionNativeQuotaHeadroom is False while a ResourceQuota in the namespace
	// would refuse a replacement pod before it reaches the scheduler.
	ConditionNativeQuotaHeadroom = "NativeQuotaHeadroom"
)

// SchedulingQuotaStatus is what lifeboat-scheduler last counted.
type SchedulingQuotaStatus struct {
	// Used is what counts against the limit. It does not include Discounted.
	// +optional
	Used corev1.ResourceList `json:"used,omitempty"`

	// Discounted is what the terminating pods that are not charged use.
	// +optional
	Discounted corev1.ResourceList `json:"discounted,omitempty"`

	// DiscountedPods are the pods behind Discounted: the first 100, by name.
	// +optional
	// +listType=atomic
	DiscountedPods []DiscountedPod `json:"discountedPods,omitempty"`

	// DiscountedPodCount is the number of all those pods.
	// +optional
	DiscountedPodCount int32 `json:"discountedPodCount"`

	// WaitingPodCount is the number of pods that this quota keeps Pending.
	// +optional
	WaitingPodCount int32 `json:"waitingPodCount"`

	// Summary has the sums as text, for kubectl's columns. Do not parse it.
	// +optional
	Summary Summary `json:"summary,omitzero"`

	// Conditions are Observed and NativeQuotaHeadroom.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Summary has a quota's sums as text.
type Summary struct {
	// Used is each resource's use and limit.
	Used string `json:"used"`
	// Discounted is each resource's discount.
	Discounted string `json:"discounted"`
}

// DiscountedPod is a terminating pod that a quota does not charge.
type DiscountedPod struct {
	// Name is the pod's name.
	Name string `json:"name"`
	// Node is the node that the pod is bound to.
	Node string `json:"node"`
	// Reason is why it is not charged.
	Reason DiscountReason `json:"reason"`
}

// DiscountReason is why a terminating pod is not charged.
type DiscountReason string

// The reasons for a discount. Only AllTerminating accepts ReasonTerminating.
const (
	ReasonNodeDown       DiscountReason = "NodeDown"
	ReasonNodeSilent     DiscountReason = "NodeSilent"
	ReasonNodeGone       DiscountReason = "NodeGone"
	ReasonDeadlinePassed DiscountReason = "DeadlinePassed"
	ReasonTerminating    DiscountReason = "Terminating"
)
