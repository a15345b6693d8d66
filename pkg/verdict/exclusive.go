package verdict

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/internal/workload"
)

// PodReasonRemoved is the reason in the status of a pod that Lifeboat has marked
// Failed, and in the DisruptionTarget condition of each pod that it removes.
const PodReasonRemoved = "DeletionByLifeboat"

const podReasonCollected = "DeletionByPodGC"

// formerOwner is the role of a StatefulSet that has orphaned a pod.
const formerOwner = "former owner"

var (
	jobKind         = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}
	cronJobKind     = schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}
	statefulSetKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}
)

// Lookups names the Job, if any, and the claims that a pod's verdict depends on.
// It may also depend on what CronJobOf and ResourceClaimsOf name.
func (r Rules) Lookups(pod *corev1.Pod) (job string, claims []string) {
	if !r.looksFurther(pod) {
		return "", nil
	}
	return controllerOfKind(pod, jobKind), writtenClaims(pod)
}

// CronJobOf names the CronJob that controls a Job, if one does.
func CronJobOf(job *batchv1.Job) string { return controllerOfKind(job, cronJobKind) }

// NeedsLookups reports whether a pod's protection on that node depends on more than
// the pod and its namespace. If it does not, the other objects may be left out of its facts.
func (r Rules) NeedsLookups(facts Facts, node Node) bool {
	optedIn, optedOut := choice(facts)
	return !optedIn && optedOut == "" && !node.Fenced() && r.looksFurther(facts.Pod)
}

func (r Rules) looksFurther(pod *corev1.Pod) bool {
	role, _ := r.unlistedOwner(pod)
	return r.ForceRemove == Replaceable && role == "" && !hasStopped(pod)
}

// exclusive says why a pod must never run twice. It is empty for a replaceable pod.
func (r Rules) exclusive(facts Facts) string {
	if hasStopped(facts.Pod) {
		return ""
	}
	return cmp.Or(r.exclusiveOwner(facts.Pod), exclusiveJob(facts), exclusiveVolume(facts), exclusiveDevice(facts))
}

func (r Rules) exclusiveOwner(pod *corev1.Pod) string {
	role, kind := r.unlistedOwner(pod)
	switch role {
	case "":
		return ""
	case formerOwner:
		return "it is the orphan of a StatefulSet, and a new StatefulSet would start another pod of its name"
	}
	owner := "its " + role + " is a " + text.Quote(kind.String())
	if workload.KeepsData(pod) {
		return owner + ", and a second copy could corrupt its data"
	}
	return owner + ", which is not in replaceableOwners"
}

// unlistedOwner finds an owner whose kind is not in ReplaceableOwners, and says what it is to the pod. The role is empty if there is none.
func (r Rules) unlistedOwner(pod *corev1.Pod) (role string, kind schema.GroupKind) {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		if kind = kindOf(controller); !slices.Contains(r.ReplaceableOwners, kind) {
			return "controller", kind
		}
		return "", kind
	}
	for i := range pod.OwnerReferences {
		if kind = kindOf(&pod.OwnerReferences[i]); !slices.Contains(r.ReplaceableOwners, kind) {
			return "owner", kind
		}
	}
	if _, member := pod.Labels[appsv1.StatefulSetPodNameLabel]; member && !slices.Contains(r.ReplaceableOwners, statefulSetKind) {
		return formerOwner, statefulSetKind
	}
	return "", kind
}

func exclusiveJob(facts Facts) string {
	switch {
	case facts.Job != nil && ptr.Deref(facts.Job.Spec.PodReplacementPolicy, "") == batchv1.Failed:
		return "its Job waits for termination (podReplacementPolicy: Failed)"
	case facts.CronJob != nil && facts.CronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent:
		return "its CronJob allows one run at a time (concurrencyPolicy: Forbid)"
	}
	return ""
}

// hasStopped reports whether a pod's kubelet has said that none of its containers
// runs, or will again. The phase alone does not tell, as Lifeboat and the pod garbage
// collector set it too. Nor do the containers alone, as one that has crashed is restarted.
func hasStopped(pod *corev1.Pod) bool {
	status := &pod.Status
	if !IsFinished(pod) || status.Reason == PodReasonRemoved || len(status.ContainerStatuses) < max(1, len(pod.Spec.Containers)) ||
		slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == podReasonCollected }) {
		return false
	}
	// The containers that follow a failed init container stay waiting.
	initFailed := slices.ContainsFunc(status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && c.State.Terminated.ExitCode != 0
	})
	return !slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses),
		func(c corev1.ContainerStatus) bool {
			return c.State.Terminated == nil && (!initFailed || c.State.Waiting == nil)
		})
}

// controllerOfKind returns the name of an object's controller, if that is of this kind.
func controllerOfKind(object metav1.Object, kind schema.GroupKind) string {
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil && kindOf(controller) == kind {
		return controller.Name
	}
	return ""
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
