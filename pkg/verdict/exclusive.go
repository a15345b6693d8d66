package verdict

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/text"
)

var jobKind = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}

// Lookups names the Job, if any, and the claims that a pod's verdict depends on.
func (r Rules) Lookups(pod *corev1.Pod) (job string, claims []string) {
	owner, kind := controllerOf(pod)
	if r.ForceRemove != Replaceable || owner != nil && !slices.Contains(r.ReplaceableOwners, kind) {
		return "", nil
	}
	if kind == jobKind {
		job = owner.Name
	}
	return job, writtenClaims(pod)
}

// exclusive says why a pod must never run twice. It is empty for a replaceable pod.
func (r Rules) exclusive(facts Facts) string {
	pod := facts.Pod
	if owner, kind := controllerOf(pod); owner != nil && !slices.Contains(r.ReplaceableOwners, kind) {
		return "its controller is a " + text.Quote(kind.String()) + ", which is not in replaceableOwners"
	}
	if facts.Job != nil && ptr.Deref(facts.Job.Spec.PodReplacementPolicy, "") == batchv1.Failed {
		return "its Job waits for termination (podReplacementPolicy: Failed)"
	}
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; writableDisk(volume) && !mountedReadOnly(pod, volume.Name) {
			return "it writes the single-writer volume " + text.Quote(volume.Name)
		}
	}
	for _, name := range writtenClaims(pod) {
		i := slices.IndexFunc(facts.Claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == name })
		if i < 0 {
			return "it writes the claim " + text.Quote(name) + ", which is gone and may have been single-writer"
		}
		if singleWriter(facts.Claims[i]) {
			return "it writes the single-writer claim " + text.Quote(name)
		}
	}
	return ""
}

func controllerOf(pod *corev1.Pod) (*metav1.OwnerReference, schema.GroupKind) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil, schema.GroupKind{}
	}
	return owner, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// writtenClaims leaves out generic ephemeral volumes: a replacement gets its own.
func writtenClaims(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if claim := volume.PersistentVolumeClaim; claim != nil && !claim.ReadOnly && !mountedReadOnly(pod, volume.Name) {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

func singleWriter(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOnce) ||
		slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
}

func writableDisk(volume *corev1.Volume) bool {
	return volume.ISCSI != nil && !volume.ISCSI.ReadOnly ||
		volume.RBD != nil && !volume.RBD.ReadOnly ||
		volume.FC != nil && !volume.FC.ReadOnly
}

// mountedReadOnly reports whether a volume is in use, and by readers only.
func mountedReadOnly(pod *corev1.Pod, volume string) bool {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, debugger := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(debugger.EphemeralContainerCommon))
	}
	mounted := false
	for i := range containers {
		if slices.ContainsFunc(containers[i].VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume }) {
			return false
		}
		for _, mount := range containers[i].VolumeMounts {
			if mount.Name != volume {
				continue
			}
			if !mount.ReadOnly {
				return false
			}
			mounted = true
		}
	}
	return mounted
}
