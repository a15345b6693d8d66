package cluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// PodOption changes a pod, or the pods of a workload. A function literal will
// do for anything that has no option here.
type PodOption func(*corev1.PodTemplateSpec)

// OnNode binds the pod without a scheduler.
func OnNode(name string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = name }
}

// PreferNode asks for a node, but lets a replacement go elsewhere.
func PreferNode(name string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 100,
				Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{name}},
				}},
			}},
		}}
	}
}

// WithNodeSelector keeps the pod on nodes with these labels.
func WithNodeSelector(selector map[string]string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, selector)
	}
}

// WithScheduler sets schedulerName.
func WithScheduler(name string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.SchedulerName = name }
}

// WithGrace sets the termination grace period.
func WithGrace(grace time.Duration) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TerminationGracePeriodSeconds = ptr.To(int64(grace.Seconds()))
	}
}

// WithRequests replaces the container's requests.
func WithRequests(requests map[corev1.ResourceName]string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.Containers[0].Resources.Requests = Resources(requests) }
}

// WithLabels adds labels.
func WithLabels(added map[string]string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Labels = labels.Merge(pod.Labels, added) }
}

// WithAnnotation adds an annotation.
func WithAnnotation(key, value string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// WithOverrun adds [OverrunAnnotation].
func WithOverrun() PodOption { return WithAnnotation(OverrunAnnotation, "true") }

// WithFinalizer adds a finalizer.
func WithFinalizer(name string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Finalizers = append(pod.Finalizers, name) }
}

// WithToleration adds a toleration.
func WithToleration(toleration corev1.Toleration) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration) }
}

// WithEmptyDir adds local storage, which the descheduler protects by default.
func WithEmptyDir() PodOption {
	return withVolume("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
}

// WithClaim mounts a PersistentVolumeClaim, such as one from [Cluster.CreateClaim].
func WithClaim(name string) PodOption {
	return withVolume(name, corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	})
}

func withVolume(name string, source corev1.VolumeSource) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container := &pod.Spec.Containers[0]
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}
