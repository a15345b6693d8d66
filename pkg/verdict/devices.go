package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/text"
)

// ResourceClaimsOf names the ResourceClaims through which a pod holds devices.
func ResourceClaimsOf(pod *corev1.Pod) (names []string) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			names = append(names, *claim.ResourceClaimName)
		}
	}
	for _, generated := range pod.Status.ResourceClaimStatuses {
		if generated.ResourceClaimName != nil {
			names = append(names, *generated.ResourceClaimName)
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	return names
}

// exclusiveDevice says which of a pod's devices a pod on another node could be given, if any.
func exclusiveDevice(facts Facts) string {
	for _, claim := range facts.ResourceClaims {
		allocation := claim.Status.Allocation
		if allocation == nil {
			continue
		}
		// One local device ties the whole allocation to its node, so the slices are asked too.
		tied := selectsOneNode(allocation.NodeSelector)
		for _, device := range allocation.Devices.Results {
			if !ptr.Deref(device.AdminAccess, false) && (!tied || isNetworkAttached(device, facts.ResourceSlices)) {
				return "it holds the device " + text.Quote(device.Driver+"/"+device.Pool+"/"+device.Device) + ", which other nodes can reach"
			}
		}
	}
	return ""
}

func selectsOneNode(selector *corev1.NodeSelector) bool {
	if selector == nil || len(selector.NodeSelectorTerms) != 1 {
		return false
	}
	hasOneValue := func(requirements []corev1.NodeSelectorRequirement, key string) bool {
		return slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
		})
	}
	term := selector.NodeSelectorTerms[0]
	return hasOneValue(term.MatchFields, metav1.ObjectNameField) || hasOneValue(term.MatchExpressions, corev1.LabelHostname)
}

func isNetworkAttached(allocated resourcev1.DeviceRequestAllocationResult, published []*resourcev1.ResourceSlice) bool {
	return slices.ContainsFunc(published, func(slice *resourcev1.ResourceSlice) bool {
		spec := &slice.Spec
		if spec.Driver != allocated.Driver || spec.Pool.Name != allocated.Pool || spec.NodeName != nil || selectsOneNode(spec.NodeSelector) {
			return false
		}
		return slices.ContainsFunc(spec.Devices, func(device resourcev1.Device) bool {
			return device.Name == allocated.Device && device.NodeName == nil && !selectsOneNode(device.NodeSelector)
		})
	})
}
