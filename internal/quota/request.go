package quota

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Request is a pod with the resources that it uses, which are computed when a quota first needs them.
type Request struct {
	Pod   *corev1.Pod
	usage corev1.ResourceList
}

func (r *Request) resources() corev1.ResourceList {
	if r.usage == nil {
		r.usage = usage.Of(r.Pod)
	}
	return r.usage
}

// owner returns the pod's controller, or the zero value.
func (r *Request) owner() v1alpha1.Owner {
	if ref := metav1.GetControllerOfNoCopy(r.Pod); ref != nil {
		return v1alpha1.Owner{Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
	}
	return v1alpha1.Owner{}
}
