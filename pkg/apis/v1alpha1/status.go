package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The types of a SchedulingQuota's conditions.
const (
	// ConditionObserved is True once a scheduler has taken up the quota. Its
	// observedGeneration tells which version of the spec that was.
	ConditionObserved = "Observed"
	// ConditionNativeQuotaHeadroom is False while a ResourceQuota in the namespace
	// would refuse a replacement pod before it reaches the scheduler.
	ConditionNativeQuotaHeadroom = "NativeQuotaHeadroom"
	// ConditionEnforced is False while pods can be bound past the limit.
	ConditionEnforced = "Enforced"
)

// The reasons for which the condition Enforced is False.
const (
	// ReasonPluginDisabled means that no profile of the scheduler runs the plugin that enforces quotas.
	ReasonPluginDisabled = "PluginDisabled"
	// ReasonOtherScheduler means that some of the quota's pods name a scheduler that does not run that plugin.
	ReasonOtherScheduler = "OtherScheduler"
)

// PodReasonWaitingForQuota is the reason in the PodScheduled condition of a pod that a SchedulingQuota keeps Pending.
const PodReasonWaitingForQuota = "WaitingForQuota"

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

	// Reserved is the room that is kept for controllers which have lost pods. Other
	// pods cannot have it, though it is not part of Used.
	// +optional
	Reserved corev1.ResourceList `json:"reserved,omitempty"`

	// Reservations are the controllers behind Reserved: the first 500, by name. A
	// scheduler that starts takes them over from here.
	// +optional
	// +listType=atomic
	Reservations []Reservation `json:"reservations,omitempty"`

	// MoreReservations are the reservations that Reservations has no room for, in a
	// short form. A scheduler that starts takes them over too.
	// +optional
	// +listType=atomic
	MoreReservations []ReservationGroup `json:"moreReservations,omitempty"`

	// WaitingPodCount is the number of pods that this quota keeps Pending.
	// +optional
	WaitingPodCount int32 `json:"waitingPodCount"`

	// Summary has the sums as text, for kubectl's columns. Do not parse it.
	// +optional
	Summary Summary `json:"summary,omitzero"`

	// Conditions are Observed, NativeQuotaHeadroom and Enforced.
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

// Reservation keeps room for a controller that has lost a pod with a node.
type Reservation struct {
	// Owner is the controller.
	Owner Owner `json:"owner"`
	// UsedBefore is what the owner used before its loss. Other pods see it as using at least this.
	UsedBefore corev1.ResourceList `json:"usedBefore"`
	// Reserved is the part of UsedBefore that the owner is not using now. It is
	// empty while the owner has replaced what it lost.
	// +optional
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
	// Since is when the owner last lost a pod.
	Since metav1.Time `json:"since"`
	// Until is when the reservation ends.
	Until metav1.Time `json:"until"`
}

// ReservationGroup stands for reservations that differ only in their owner.
type ReservationGroup struct {
	// Owners are the UIDs of the controllers.
	// +listType=atomic
	Owners []types.UID `json:"owners"`
	// UsedBefore is what each of them used before its loss.
	UsedBefore corev1.ResourceList `json:"usedBefore"`
	// Since is when each of them last lost a pod.
	Since metav1.Time `json:"since"`
}

// Owner is a pod's controller, as the pod's owner reference names it.
type Owner struct {
	// Kind is the controller's kind.
	Kind string `json:"kind"`
	// Name is the controller's name.
	Name string `json:"name"`
	// UID tells the controller from an earlier one of that name.
	UID types.UID `json:"uid"`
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
