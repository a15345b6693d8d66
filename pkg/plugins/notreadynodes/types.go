package notreadynodes

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/descheduler/pkg/api"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Args are the arguments of RemovePodsFromNotReadyNodes. All are optional.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type Args struct {
	metav1.TypeMeta `json:",inline"`

	// Preset may be Fast, for workloads that should run again within seconds. It changes the defaults of the timers,
	// and any argument that is given beside it wins. Under it local storage protects no pod, a toleration
	// of under 300 s delays nothing, and a pod that may not be force-removed is not evicted early.
	Preset string `json:"preset,omitempty"`
	// Workloads narrows the plugin to Flink, Spark, Ray, JobSet, LeaderWorkerSet or ByLabel. To name an operator's
	// also says that its workers may run twice. ByLabel is for pods and namespaces with lifeboat.dev/recovery=fast.
	Workloads []string `json:"workloads,omitzero"`

	// EvictAfter is how long a node must be down before its pods are evicted. Default: 5m.
	EvictAfter *metav1.Duration `json:"evictAfter,omitempty"`
	// LiveEvictAfter takes the place of EvictAfter while the node still renews its Lease. Default: EvictAfter.
	LiveEvictAfter *metav1.Duration `json:"liveEvictAfter,omitempty"`
	// WaitForTaint has evictions wait for Kubernetes' NoExecute taint. Default: true.
	WaitForTaint *bool `json:"waitForTaint,omitempty"`
	// SilentAfter is how long a Ready node's Lease must go unrenewed before the node is treated as down,
	// unless its machine answers. It works only in a long-running lifeboat-descheduler. Default: 0s, which is never,
	// or with UnansweredAfter 5s more than that, and at least 15s.
	SilentAfter *metav1.Duration `json:"silentAfter,omitempty"`
	// UnansweredAfter makes a node silent once its machine has not answered for this long, and its kubelet has missed
	// a renewal. SilentAfter then decides only for a node that cannot be probed yet, or has no address. Default: 0s, which is off.
	UnansweredAfter *metav1.Duration `json:"unansweredAfter,omitempty"`
	// SilentTaintKey is the key of the taint that keeps new pods off a silent node. Default: lifeboat.dev/silent.
	SilentTaintKey string `json:"silentTaintKey,omitempty"`
	// ResetAfter is how long a node must be Ready before its timers start again. Default: 0s.
	ResetAfter *metav1.Duration `json:"resetAfter,omitempty"`
	// ForceRemoveAfter is how long a node must be down before its terminating pods are removed. Default: 1m.
	ForceRemoveAfter *metav1.Duration `json:"forceRemoveAfter,omitempty"`
	// ForceRemove says which pods may be removed. Default: Replaceable.
	ForceRemove verdict.Mode `json:"forceRemove,omitempty"`
	// ReplaceableOwners are the controllers, as Kind.group, whose pods may run twice.
	ReplaceableOwners []string `json:"replaceableOwners,omitzero"`
	// ExtraReplaceableOwners are added to ReplaceableOwners, or to its default.
	ExtraReplaceableOwners []string `json:"extraReplaceableOwners,omitempty"`
	// MaxNotReadyNodes is the count or percentage of down nodes above which the brake is engaged. Default: 50%.
	MaxNotReadyNodes *intstr.IntOrString `json:"maxNotReadyNodes,omitempty"`
	// Cooldown is how long a node that has returned still counts for the brake. Default: 2m.
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`
	// ForgetAfter is how long a node must be down before the brake leaves it out. Default: 0s, which is never.
	ForgetAfter *metav1.Duration `json:"forgetAfter,omitempty"`
	// FencedTaints are the keys of the taints that prove a down node to be powered off.
	FencedTaints []string `json:"fencedTaints,omitzero"`
	// TaintOutOfService adds the out-of-service taint to fenced nodes, so that volumes detach at once.
	TaintOutOfService bool `json:"taintOutOfService,omitempty"`
	// RemoveFinalizers are the finalizers to take off a removed pod.
	RemoveFinalizers []string `json:"removeFinalizers,omitempty"`

	// NodeSelector limits the plugin, and its brake, to the nodes that match.
	NodeSelector string `json:"nodeSelector,omitempty"`
	// Namespaces limits the plugin by namespace name.
	Namespaces *api.Namespaces `json:"namespaces,omitempty"`
	// NamespaceLabelSelector limits the plugin by namespace labels.
	NamespaceLabelSelector *metav1.LabelSelector `json:"namespaceLabelSelector,omitempty"`
	// LabelSelector limits the plugin by pod labels.
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
}
