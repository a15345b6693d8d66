package events

import (
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/internal/text"
)

// AboutPod returns an Event for a pod, which falls back on the pod's node.
func AboutPod(pod *corev1.Pod, node corev1.ObjectReference) Event {
	return Event{
		Subject:  corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Fallback: &node,
	}
}

// Node refers to a node.
func Node(name string, uid types.UID) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: uid}
}

// Self refers to the pod that this program runs in, which the downward API
// names. Outside a pod it refers to the default namespace.
func Self() corev1.ObjectReference {
	name, namespace := os.Getenv("POD_NAME"), os.Getenv("POD_NAMESPACE")
	if name == "" || namespace == "" {
		return corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: metav1.NamespaceDefault}
	}
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: types.UID(os.Getenv("POD_UID"))}
}

// Warn makes an Event a warning. While state stays the same, it is the same warning.
func (e Event) Warn(reason, state, message string) Event {
	e.Type, e.Reason, e.State, e.Message = corev1.EventTypeWarning, reason, e.State+" "+state, message
	return e
}

// CheckFailed makes an Event the report of a persistent failure.
func (e Event) CheckFailed(err error) Event {
	return e.Warn("RecoveryCheckFailed", err.Error(), "Left as it is, after a failure that will not pass by itself: "+
		text.Shorten(err.Error(), 700)+". Check Lifeboat's permissions: kubectl lifeboat check")
}
