package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// csiDriver is a storage driver that attaches any volume at once. Kubernetes'
// own controller decides when to attach and detach.
const csiDriver = "disk.test.lifeboat.dev"

// CreateClaim creates a claim, bound to an attachable volume named
// NAMESPACE-NAME. A pod that uses it starts only once the volume is attached to
// its node, and the node reports it in use. It needs the controller manager.
func (c *Cluster) CreateClaim(ctx context.Context, namespace, name string, mode corev1.PersistentVolumeAccessMode) error {
	volumeName, modes := namespace+"-"+name, []corev1.PersistentVolumeAccessMode{mode}
	size := Resources(map[corev1.ResourceName]string{corev1.ResourceStorage: "1Gi"})
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volumeName},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes,
			Capacity:    size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: volumeName},
			},
		},
	}
	claims := c.Client.CoreV1().PersistentVolumeClaims(namespace)
	claim, err := claims.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// As a provisioner would: a volume that names its claim is bound at once.
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: name, UID: claim.UID}
	if _, err := c.Client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{}); err != nil {
		return err
	}
	return Eventually(ctx, "claim "+name+" to be bound", func(ctx context.Context) (bool, error) {
		claim, err := claims.Get(ctx, name, metav1.GetOptions{})
		return err == nil && claim.Status.Phase == corev1.ClaimBound, err
	})
}

// attachVolumes plays the driver's part.
func (c *Cluster) attachVolumes(factory informers.SharedInformerFactory) error {
	_, err := factory.Storage().V1().VolumeAttachments().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			attachment, ok := object.(*storagev1.VolumeAttachment)
			if !ok || attachment.Spec.Attacher != csiDriver {
				return
			}
			// A volume that stays detached shows in the test that waits for its pod.
			_ = Eventually(c.lifetime, "a volume to attach", func(ctx context.Context) (bool, error) {
				_, err := c.Client.StorageV1().VolumeAttachments().Patch(ctx, attachment.Name,
					types.MergePatchType, []byte(`{"status":{"attached":true}}`), metav1.PatchOptions{}, "status")
				return true, ignoreNotFound(err)
			})
		},
	})
	return err
}

// attachedVolumes returns a pod's volumes of our driver, or an error while one
// of them is not attached to the node.
func (k *Kubelet) attachedVolumes(ctx context.Context, pod *corev1.Pod) ([]corev1.UniqueVolumeName, error) {
	var names []corev1.UniqueVolumeName
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name, err := k.cluster.attachableName(ctx, pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		switch {
		case err != nil:
			return nil, err
		case name == "":
		case k.hasAttached(name):
			names = append(names, name)
		default:
			return nil, fmt.Errorf("volume %s is not attached to node %s", name, k.Name)
		}
	}
	return names, nil
}

// attachableName returns the name that a Node's status has for a claim's volume.
// It is empty unless CreateClaim made the volume.
func (c *Cluster) attachableName(ctx context.Context, namespace, claim string) (corev1.UniqueVolumeName, error) {
	volume, err := c.Client.CoreV1().PersistentVolumes().Get(ctx, namespace+"-"+claim, metav1.GetOptions{})
	if err != nil || volume.Spec.CSI == nil || volume.Spec.CSI.Driver != csiDriver {
		return "", ignoreNotFound(err)
	}
	return corev1.UniqueVolumeName("kubernetes.io/csi/" + csiDriver + "^" + volume.Spec.CSI.VolumeHandle), nil
}

func (k *Kubelet) hasAttached(name corev1.UniqueVolumeName) bool {
	node, err := k.cluster.fleet.nodes.Get(k.Name)
	return err == nil && slices.ContainsFunc(node.Status.VolumesAttached, func(volume corev1.AttachedVolume) bool {
		return volume.Name == name
	})
}

func (k *Kubelet) volumesInUse() []corev1.UniqueVolumeName {
	var names []corev1.UniqueVolumeName
	for _, sandbox := range k.allSandboxes() {
		names = append(names, sandbox.volumes...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
