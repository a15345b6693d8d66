package ledger

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Request is a pod with what Kubernetes' evaluator has said of it. The evaluator is
// most of a check's cost, so it is asked only once, when a quota first needs the answer.
type Request struct {
	Pod   *corev1.Pod
	usage corev1.ResourceList
	// omitted is what the pod does not state of the resources in limited.
	omitted error
	limited []corev1.ResourceName
}

func (r *Request) resources() corev1.ResourceList {
	if r.usage == nil {
		r.usage = usage.Of(r.Pod)
	}
	return r.usage
}

// omissions is usage.Omissions for the pod.
func (r *Request) omissions(limited []corev1.ResourceName) error {
	if !slices.Equal(r.limited, limited) {
		r.limited, r.omitted = limited, usage.Omissions(r.Pod, limited)
	}
	return r.omitted
}

// Owner returns the pod's controller, or the zero value.
func (r *Request) Owner() v1alpha1.Owner {
	if ref := metav1.GetControllerOfNoCopy(r.Pod); ref != nil {
		return v1alpha1.Owner{Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
	}
	return v1alpha1.Owner{}
}

// ByPriorityAndAge is the order in which pods get room.
func ByPriorityAndAge(a, b *Request) int {
	return cmp.Or(
		cmp.Compare(corev1helpers.PodPriority(b.Pod), corev1helpers.PodPriority(a.Pod)),
		a.Pod.CreationTimestamp.Compare(b.Pod.CreationTimestamp.Time),
		cmp.Compare(a.Pod.Name, b.Pod.Name))
}
