package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// ByLabel is the workload of the pods whose tenants have asked for fast recovery.
	ByLabel = "ByLabel"
	// RecoveryLabel on a pod or its namespace asks for that, with the value fast.
	RecoveryLabel = "lifeboat.dev/recovery"
)

// Names are the workloads that a profile is narrowed to. None means all pods.
type Names []string

// Choices returns every name that a profile may give.
func Choices() (names Names) {
	for _, operator := range Operators {
		if operator.Workload != "" && !slices.Contains(names, operator.Workload) {
			names = append(names, operator.Workload)
		}
	}
	return append(names, ByLabel)
}

// Name returns the row that describes a pod, if its workload is one of these. Otherwise it returns nil.
func (n Names) Name(pod *corev1.Pod) *Operator {
	if len(n) == 0 {
		return nil
	}
	if operator := OperatorOf(pod); slices.Contains(n, operator.Workload) {
		return operator
	}
	return nil
}

// DependOnNamespace reports whether only a pod's namespace can tell if these cover it.
func (n Names) DependOnNamespace(pod *corev1.Pod) bool {
	_, labelled := pod.Labels[RecoveryLabel]
	return slices.Contains(n, ByLabel) && !labelled && n.Name(pod) == nil && OperatorOf(pod).Role != Head
}

// Cover reports whether a pod is of one of these workloads. Its own label counts before its namespace's, and before its operator. The namespace may be nil.
func (n Names) Cover(pod *corev1.Pod, namespace *corev1.Namespace) bool {
	if n.DependOnNamespace(pod) {
		return namespace != nil && asksForSpeed(namespace.Labels)
	}
	_, labelled := pod.Labels[RecoveryLabel]
	declines := labelled && !asksForSpeed(pod.Labels)
	return len(n) == 0 || n.Name(pod) != nil && !declines || n.coverByOwnLabel(pod)
}

// WaitUntilDown reports whether a pod that these cover is left alone while its node is only silent.
func (n Names) WaitUntilDown(pod *corev1.Pod) bool {
	return len(n) > 0 && OperatorOf(pod).Role == Coordinator && !n.coverByOwnLabel(pod)
}

func (n Names) coverByOwnLabel(pod *corev1.Pod) bool {
	return slices.Contains(n, ByLabel) && asksForSpeed(pod.Labels)
}

func asksForSpeed(labels map[string]string) bool {
	return strings.EqualFold(labels[RecoveryLabel], "fast")
}
