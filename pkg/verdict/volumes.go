package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/text"
)

// exclusiveVolume says which volume a second copy of a pod could corrupt, if any.
func exclusiveVolume(facts Facts) string {
	pod := facts.Pod
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; writableDisk(&volume.VolumeSource) && !mountedReadOnly(pod, volume.Name) {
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

// writableDisk reports whether an inline volume is a block device that outlives the pod,
// and is not read-only. A FlexVolume's driver may be anything, so it counts. An inline
// CSI volume does not, as it is made for its pod alone.
func writableDisk(v *corev1.VolumeSource) bool {
	return v.AWSElasticBlockStore != nil && !v.AWSElasticBlockStore.ReadOnly ||
		v.AzureDisk != nil && !ptr.Deref(v.AzureDisk.ReadOnly, false) ||
		v.Cinder != nil && !v.Cinder.ReadOnly ||
		v.FC != nil && !v.FC.ReadOnly ||
		v.FlexVolume != nil && !v.FlexVolume.ReadOnly ||
		v.Flocker != nil ||
		v.GCEPersistentDisk != nil && !v.GCEPersistentDisk.ReadOnly ||
		v.ISCSI != nil && !v.ISCSI.ReadOnly ||
		v.PhotonPersistentDisk != nil ||
		v.PortworxVolume != nil && !v.PortworxVolume.ReadOnly ||
		v.RBD != nil && !v.RBD.ReadOnly ||
		v.ScaleIO != nil && !v.ScaleIO.ReadOnly ||
		v.StorageOS != nil && !v.StorageOS.ReadOnly ||
		v.VsphereVolume != nil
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
