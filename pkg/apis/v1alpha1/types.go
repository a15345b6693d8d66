package v1alpha1

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SchedulingQuota limits the compute resources of a namespace's pods when they
// are scheduled, and can leave terminating pods out of the sum. A pod that does
// not fit is created and waits, Pending.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=squota
// +kubebuilder:printcolumn:name="Discount",type=string,JSONPath=`.spec.discount`
// +kubebuilder:printcolumn:name="Used",type=string,JSONPath=`.status.summary.used`
// +kubebuilder:printcolumn:name="Discounted",type=string,JSONPath=`.status.summary.discounted`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waitingPodCount`
// +kubebuilder:printcolumn:name="Headroom",type=string,JSONPath=`.status.conditions[?(@.type=="NativeQuotaHeadroom")].status`
// +kubebuilder:printcolumn:name="Enforced",type=string,JSONPath=`.status.conditions[?(@.type=="Enforced")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type SchedulingQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the limit, and the pods it applies to.
	Spec SchedulingQuotaSpec `json:"spec"`
	// Status is what lifeboat-scheduler last counted.
	// +optional
	Status SchedulingQuotaStatus `json:"status,omitzero"`
}

// SchedulingQuotaSpec is the limit, and the pods it applies to.
//
// +kubebuilder:validation:XValidation:rule=`!((has(self.scopes) && 'BestEffort' in self.scopes) || (has(self.scopeSelector) && self.scopeSelector.matchExpressions.exists(e, e.scopeName == 'BestEffort'))) || self.hard.all(k, k == 'pods')`,message="the scope BestEffort can only limit pods",messageExpression=`'the scope BestEffort can only limit pods, not %s'.format([self.hard.filter(k, k != 'pods')])`,fieldPath=".hard"
type SchedulingQuotaSpec struct {
	// Hard is the limit for each resource, under the names that a ResourceQuota
	// uses for pods' compute resources.
	//
	// +kubebuilder:validation:Type=object
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=30
	// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches('^(pods|(requests[.]|limits[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9]+[A-Za-z]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$') && (!k.contains('kubernetes.io/') || k.startsWith('requests.deviceclass.resource.kubernetes.io/')))`,message="keys must be pods' compute resources: pods; cpu, memory or ephemeral-storage, alone or after requests. or limits.; hugepages-<size>; or requests.<extended resource>. Keep others, such as count/pods and services, in a ResourceQuota",messageExpression=`'a SchedulingQuota cannot limit %s; keep that in a ResourceQuota, as kubectl lifeboat convert does. Keys must be compute resources of pods: pods; cpu, memory or ephemeral-storage, alone or after requests. or limits.; hugepages-<size>; or requests.<extended resource>'.format([self.filter(k, !(k.matches('^(pods|(requests[.]|limits[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9]+[A-Za-z]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$') && (!k.contains('kubernetes.io/') || k.startsWith('requests.deviceclass.resource.kubernetes.io/'))))])`
	// +kubebuilder:validation:XValidation:rule=`self.all(k, type(self[k]) == string ? !self[k].startsWith('-') : self[k] >= 0)`,message="limits must not be negative",messageExpression=`'limits must not be negative: %s'.format([self.filter(k, type(self[k]) == string ? self[k].startsWith('-') : self[k] < 0)])`
	// +kubebuilder:validation:XValidation:rule=`self.all(k, type(self[k]) != string || quantity(self[k]).asApproximateFloat() < 1e24)`,message="limits must be quantities below 1e24",messageExpression=`'limits must be quantities below 1e24: %s'.format([self.filter(k, type(self[k]) == string && quantity(self[k]).asApproximateFloat() >= 1e24)])`
	Hard corev1.ResourceList `json:"hard"`

	// Scopes narrows the quota to the pods that match all of them. As in a
	// ResourceQuota, Terminating means that activeDeadlineSeconds is set.
	//
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=6
	// +kubebuilder:validation:items:Enum=Terminating;NotTerminating;BestEffort;NotBestEffort;PriorityClass;CrossNamespacePodAffinity
	// +kubebuilder:validation:XValidation:rule=`!('Terminating' in self && 'NotTerminating' in self) && !('BestEffort' in self && 'NotBestEffort' in self)`,message="a scope cannot be combined with its opposite"
	Scopes []corev1.ResourceQuotaScope `json:"scopes,omitempty"`

	// ScopeSelector narrows the quota to the pods that match it, and Scopes too.
	// +optional
	ScopeSelector *ScopeSelector `json:"scopeSelector,omitempty"`

	// Discount says which terminating pods are not charged.
	// +optional
	// +kubebuilder:default=Stranded
	Discount Discount `json:"discount,omitempty"`

	// ReserveFor is how long a controller keeps the room of a pod that it has lost
	// with a node, so that no other pod takes it from the replacement. 0s keeps none.
	//
	// +optional
	// +kubebuilder:default="2m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')`,message="must be a duration that is not negative, such as 90s or 2m; 0s keeps no room"
	ReserveFor *metav1.Duration `json:"reserveFor,omitempty"`
}

// DefaultReserveFor is the default of a SchedulingQuota's ReserveFor.
const DefaultReserveFor = 2 * time.Minute

// ScopeSelector has the form of a ResourceQuota's. It is a type of its own so
// that the API server can validate it.
type ScopeSelector struct {
	// MatchExpressions must all match.
	//
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule=`!(self.exists(e, e.scopeName == 'Terminating') && self.exists(e, e.scopeName == 'NotTerminating')) && !(self.exists(e, e.scopeName == 'BestEffort') && self.exists(e, e.scopeName == 'NotBestEffort'))`,message="a scope cannot be combined with its opposite"
	MatchExpressions []ScopeRequirement `json:"matchExpressions"`
}

// ScopeRequirement is one condition on a pod's scope.
//
// +kubebuilder:validation:XValidation:rule=`self.scopeName == 'PriorityClass' || self.operator == 'Exists'`,message="must be Exists for every scope but PriorityClass",fieldPath=".operator"
// +kubebuilder:validation:XValidation:rule=`(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)`,message="must be given for In and NotIn, and for no other operator",fieldPath=".values"
type ScopeRequirement struct {
	// ScopeName is the scope to test.
	// +kubebuilder:validation:Enum=Terminating;NotTerminating;BestEffort;NotBestEffort;PriorityClass;CrossNamespacePodAffinity
	ScopeName corev1.ResourceQuotaScope `json:"scopeName"`

	// Operator relates the scope to Values.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator corev1.ScopeSelectorOperator `json:"operator"`

	// Values are the names of priority classes.
	//
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Values []string `json:"values,omitempty"`
}

// Discount says which terminating pods a quota does not charge.
//
// +kubebuilder:validation:Enum=Stranded;AllTerminating;None
type Discount string

const (
	// DiscountStranded leaves out terminating pods whose node is down, silent or
	// gone, or whose deletion deadline has passed.
	DiscountStranded Discount = "Stranded"
	// DiscountAllTerminating leaves out every terminating pod.
	DiscountAllTerminating Discount = "AllTerminating"
	// DiscountNone charges every pod.
	DiscountNone Discount = "None"
)

// SchedulingQuotaList is a list of SchedulingQuotas.
//
// +kubebuilder:object:root=true
type SchedulingQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []SchedulingQuota `json:"items"`
}
