package recovery

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func init() {
	watch.DefaultChanSize = 1000    // The fake client panics when a watcher falls this far behind.
	utilruntime.ErrorHandlers = nil // One of them sleeps by the real clock's distance from the fake one.
}

const ourFinalizer = "example.com/ours"

type acceptAll struct{}

func (acceptAll) Filter(*corev1.Pod) bool            { return true }
func (acceptAll) PreEvictionFilter(*corev1.Pod) bool { return true }

// newProfile returns a profile whose timers are up as soon as a node is down.
func newProfile(name string) *judge.Profile {
	return &judge.Profile{Name: name, Filter: acceptAll{}, Rules: verdict.Rules{
		ForceRemove:       verdict.Replaceable,
		ReplaceableOwners: []schema.GroupKind{{Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "DaemonSet"}, {Group: "batch", Kind: "Job"}},
		MaxNotReadyNodes:  intstr.FromString("50%"),
		FencedTaints:      []string{verdict.FencedTaint, cloudTaint},
		RemoveFinalizers:  []string{ourFinalizer},
	}}
}

func (c *fakeCluster) rules() *verdict.Rules { return &c.options.Plan.Profiles[0].Rules }

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name), Annotations: map[string]string{}}
}

func readyNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: named("", name)}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: addressOf(name).String()}}
	return node
}

func downNode(name string, taints ...corev1.Taint) *corev1.Node {
	node := &corev1.Node{ObjectMeta: named("", name)}
	anHourBeforeTheBubble := metav1.Date(1999, 12, 31, 23, 0, 0, 0, time.UTC)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: anHourBeforeTheBubble}}
	node.Spec.Taints = append([]corev1.Taint{verdict.DownTaint(corev1.ConditionUnknown, corev1.TaintEffectNoExecute)}, taints...)
	return node
}

const cloudTaint = "example.com/powered-off"

func fencedNode(name string) *corev1.Node {
	return downNode(name, corev1.Taint{Key: verdict.FencedTaint})
}

func heldNode(name string) *corev1.Node {
	node := downNode(name)
	node.Annotations[verdict.HoldAnnotation] = "repair"
	return node
}

func freshLease(node string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: named(corev1.NamespaceNodeLease, node), Spec: coordinationv1.LeaseSpec{RenewTime: ptr.To(metav1.NowMicro())}}
}

func newNamespace(name string) *corev1.Namespace {
	namespace := &corev1.Namespace{ObjectMeta: named("", name)}
	namespace.Labels = map[string]string{corev1.LabelMetadataName: name}
	return namespace
}

func annotatedNamespace(name, forceRemove string) *corev1.Namespace {
	namespace := newNamespace(name)
	namespace.Annotations[verdict.ForceRemoveAnnotation] = forceRemove
	return namespace
}

type podOption func(*corev1.Pod)

// addPod adds a ReplicaSet's running pod of one CPU, in the namespace ns on node-0.
func (c *fakeCluster) addPod(name string, options ...podOption) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: named("ns", name), Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	pod.UID, pod.Labels = types.UID(fmt.Sprint(name, "-", c.version.Add(1))), map[string]string{"app": name}
	pod.Spec = corev1.PodSpec{NodeName: "node-0", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
	}}}}
	ownedBy("apps/v1", "ReplicaSet")(pod)
	for _, option := range options {
		option(pod)
	}
	c.put(pod)
	return pod
}

// addCrowd adds down nodes, as many that are Ready, and pods that each have a namespace to themselves on their node.
func (c *fakeCluster) addCrowd(nodes, podsPerNode, namespaces int, options ...podOption) (pods []*corev1.Pod) {
	for i := range namespaces {
		c.put(newNamespace(fmt.Sprint("ns-", i)))
	}
	for i := range nodes {
		c.put(downNode(fmt.Sprint("down-", i)), readyNode(fmt.Sprint("up-", i)))
	}
	for i := range nodes * podsPerNode {
		placed := []podOption{onNode(fmt.Sprint("down-", i/podsPerNode)), inNamespace(fmt.Sprint("ns-", i%namespaces))}
		pods = append(pods, c.addPod(fmt.Sprint("pod-", i), append(placed, options...)...))
	}
	return pods
}

func onNode(name string) podOption      { return func(pod *corev1.Pod) { pod.Spec.NodeName = name } }
func inNamespace(name string) podOption { return func(pod *corev1.Pod) { pod.Namespace = name } }

func ownedBy(apiVersion, kind string) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "owner", Controller: ptr.To(true)}}
	}
}

var (
	ofStatefulSet = ownedBy("apps/v1", "StatefulSet")
	ofJob         = ownedBy("batch/v1", "Job")
)

func terminating(pod *corev1.Pod) {
	pod.DeletionTimestamp = ptr.To(metav1.Now())
	pod.DeletionGracePeriodSeconds = ptr.To(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 30))
}

func withoutGrace(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = ptr.To[int64](0) }

func optedOut(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, verdict.ForceRemoveAnnotation, "false")
}

func withFinalizer(name string) podOption {
	return func(pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, name) }
}

func withClaim(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
}

func newClaim(namespace string, mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(namespace, "data"), Spec: corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}}}
}

func newJob(policy batchv1.PodReplacementPolicy) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: named("ns", "owner"), Spec: batchv1.JobSpec{PodReplacementPolicy: &policy}}
}

// newBudget covers the pod of the same name.
func newBudget(pod string, disruptions int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: named("ns", pod), Status: policyv1.PodDisruptionBudgetStatus{DesiredHealthy: 1, DisruptionsAllowed: disruptions},
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": pod}}},
	}
}

func newQuota(used, hard int64) *corev1.ResourceQuota {
	cpus := func(n int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceRequestsCPU: *resource.NewQuantity(n, resource.DecimalSI)}
	}
	return &corev1.ResourceQuota{ObjectMeta: named("ns", "quota"), Status: corev1.ResourceQuotaStatus{Used: cpus(used), Hard: cpus(hard)}}
}
