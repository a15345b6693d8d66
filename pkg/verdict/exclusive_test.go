package verdict

import (
	"reflect"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

func orphanOfAStatefulSet(pod *corev1.Pod) {
	pod.Labels = map[string]string{appsv1.StatefulSetPodNameLabel: pod.Name}
}

func notControlled(pod *corev1.Pod) { pod.OwnerReferences[0].Controller = nil }

func cronJobWith(policy batchv1.ConcurrencyPolicy) *batchv1.CronJob {
	return &batchv1.CronJob{Spec: batchv1.CronJobSpec{ConcurrencyPolicy: policy}}
}

var (
	crashed = corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}}
	running = corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	waiting = corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}}
)

func onlyItsNode() *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"node"}}},
	}}}
}

func allocated(nodes *corev1.NodeSelector, devices ...string) []*resourcev1.ResourceClaim {
	allocation := &resourcev1.AllocationResult{NodeSelector: nodes}
	for _, device := range devices {
		allocation.Devices.Results = append(allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{Driver: "driver", Pool: "pool", Device: device})
	}
	return []*resourcev1.ResourceClaim{{Status: resourcev1.ResourceClaimStatus{Allocation: allocation}}}
}

func published(device resourcev1.Device) []*resourcev1.ResourceSlice {
	return []*resourcev1.ResourceSlice{{Spec: resourcev1.ResourceSliceSpec{
		Driver: "driver", Pool: resourcev1.ResourcePool{Name: "pool"}, Devices: []resourcev1.Device{device},
	}}}
}

func TestOwnersAndDevicesThatMakeAPodExclusive(t *testing.T) {
	rack := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "rack", Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}},
	}}}
	monitored := allocated(nil, "fpga")
	monitored[0].Status.Allocation.Devices.Results[0].AdminAccess = ptr.To(true)
	for name, tc := range map[string]struct {
		facts Facts
		want  Reason
	}{
		"a run of a CronJob that forbids another":  {Facts{Pod: oldPod(ownedBy("batch/v1", "Job")), CronJob: cronJobWith(batchv1.ForbidConcurrent)}, Exclusive},
		"a run of a CronJob that replaces it":      {Facts{Pod: oldPod(ownedBy("batch/v1", "Job")), CronJob: cronJobWith(batchv1.ReplaceConcurrent)}, ""},
		"a StatefulSet's orphan":                   {Facts{Pod: oldPod(orphanOfAStatefulSet)}, Exclusive},
		"an orphan that a ReplicaSet has adopted":  {Facts{Pod: oldPod(orphanOfAStatefulSet, ownedBy("apps/v1", "ReplicaSet"))}, ""},
		"an operator that is only its owner":       {Facts{Pod: oldPod(ownedBy("example.com/v1", "Database"), notControlled)}, Exclusive},
		"a ReplicaSet that is only its owner":      {Facts{Pod: oldPod(ownedBy("apps/v1", "ReplicaSet"), notControlled)}, ""},
		"a device that all nodes reach":            {Facts{Pod: oldPod(), ResourceClaims: allocated(nil, "fpga")}, Exclusive},
		"a device that a rack reaches":             {Facts{Pod: oldPod(), ResourceClaims: allocated(rack, "fpga")}, Exclusive},
		"a local device":                           {Facts{Pod: oldPod(), ResourceClaims: allocated(onlyItsNode(), "gpu"), ResourceSlices: published(resourcev1.Device{Name: "fpga"})}, ""},
		"a remote device beside a local one":       {Facts{Pod: oldPod(), ResourceClaims: allocated(onlyItsNode(), "gpu", "fpga"), ResourceSlices: published(resourcev1.Device{Name: "fpga"})}, Exclusive},
		"a local device in a slice for many nodes": {Facts{Pod: oldPod(), ResourceClaims: allocated(onlyItsNode(), "gpu"), ResourceSlices: published(resourcev1.Device{Name: "gpu", NodeName: ptr.To("node")})}, ""},
		"a device that it only monitors":           {Facts{Pod: oldPod(), ResourceClaims: monitored}, ""},
		"a claim with no devices yet":              {Facts{Pod: oldPod(), ResourceClaims: []*resourcev1.ResourceClaim{{}}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got, detail := usualRules().Protection(tc.facts, Node{}); got != tc.want {
				t.Errorf("got %q (%s), want %q", got, detail, tc.want)
			}
		})
	}
}

func TestOnlyItsKubeletCanSayThatAPodHasStopped(t *testing.T) {
	type statuses = []corev1.ContainerStatus
	collected := []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: "DeletionByPodGC"}}
	for name, tc := range map[string]struct {
		status corev1.PodStatus
		want   Reason
	}{
		"it has failed":                        {corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: statuses{crashed}}, ""},
		"its init container has failed":        {corev1.PodStatus{Phase: corev1.PodFailed, InitContainerStatuses: statuses{crashed}, ContainerStatuses: statuses{waiting}}, ""},
		"its container is between restarts":    {corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: statuses{crashed}}, Exclusive},
		"its container was last seen running":  {corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: statuses{running}}, Exclusive},
		"its container was last seen starting": {corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: statuses{waiting}}, Exclusive},
		"its container was never seen":         {corev1.PodStatus{Phase: corev1.PodFailed}, Exclusive},
		"its sidecar still runs":               {corev1.PodStatus{Phase: corev1.PodFailed, InitContainerStatuses: statuses{running}, ContainerStatuses: statuses{crashed}}, Exclusive},
		"Lifeboat failed it between restarts":  {corev1.PodStatus{Phase: corev1.PodFailed, Reason: PodReasonRemoved, ContainerStatuses: statuses{crashed}}, Exclusive},
		"pod GC failed it between restarts":    {corev1.PodStatus{Phase: corev1.PodFailed, Conditions: collected, ContainerStatuses: statuses{crashed}}, Exclusive},
	} {
		t.Run(name, func(t *testing.T) {
			pod := oldPod(ownedBy("apps/v1", "StatefulSet"))
			pod.Status = tc.status
			if got, _ := usualRules().Protection(Facts{Pod: pod}, Node{}); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

// A volume source that a later Kubernetes adds fails this test until someone has decided on it.
func TestEveryVolumeSourceIsADiskOrKnownNotToBe(t *testing.T) {
	notDisks := []string{
		"AzureFile", "CephFS", "Glusterfs", "NFS", "Quobyte", // These take many writers.
		"CSI", "ConfigMap", "DownwardAPI", "EmptyDir", "Ephemeral", "GitRepo", "HostPath", "Image", "Projected", "Secret", // A replacement has its own.
	}
	for field := range reflect.TypeFor[corev1.VolumeSource]().Fields() {
		var source corev1.VolumeSource
		value := reflect.New(field.Type.Elem())
		reflect.ValueOf(&source).Elem().FieldByIndex(field.Index).Set(value)
		exclusive := func(mounts ...corev1.VolumeMount) bool {
			reason, _ := usualRules().Protection(Facts{Pod: oldPod(withVolume(source, mounts...))}, Node{})
			return reason == Exclusive
		}
		if got, want := exclusive(), !slices.Contains(notDisks, field.Name); got != want {
			t.Errorf("a writer of %s: exclusive is %t", field.Name, got)
		}
		if exclusive(corev1.VolumeMount{Name: "data", ReadOnly: true}) {
			t.Errorf("a pod that mounts %s read-only is exclusive", field.Name)
		}
		switch readOnly := value.Elem().FieldByName("ReadOnly"); readOnly.Kind() {
		case reflect.Bool:
			readOnly.SetBool(true)
		case reflect.Pointer:
			readOnly.Set(reflect.ValueOf(ptr.To(true)))
		default:
			continue
		}
		if exclusive() {
			t.Errorf("a pod with a read-only %s is exclusive", field.Name)
		}
	}
}

func TestEveryWayToHoldADeviceIsLookedUp(t *testing.T) {
	pod := oldPod()
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: ptr.To("named")}, {ResourceClaimTemplateName: ptr.To("template")}}
	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{ResourceClaimName: ptr.To("generated")}, {Name: "not-needed"}}
	pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: "extended"}
	if got := ResourceClaimsOf(pod); !slices.Equal(got, []string{"named", "generated", "extended"}) {
		t.Errorf("got %v", got)
	}
}
