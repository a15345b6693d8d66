package terminatingquota_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const namespace = "team"

var (
	podsResource   = corev1.SchemeGroupVersion.WithResource("pods")
	quotasResource = v1alpha1.SchemeGroupVersion.WithResource("schedulingquotas")
)

// cluster is a fake client that also does what the plugin relies on in an API server:
// versions and preconditions, bindings, and graceful deletion.
type cluster struct {
	*testing.T
	client *fake.Clientset
	quotas *fakeQuotas

	mu      sync.Mutex
	version int
	// onBinding, if set, answers each binding.
	onBinding func(*corev1.Binding) error
	// everUnschedulable has the pods that have had that reason.
	everUnschedulable []string
}

// inCluster runs a test in a bubble, where time passes only while everything is idle, and then at once.
func inCluster(t *testing.T, nodes int, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, client: fake.NewSimpleClientset(), quotas: newFakeQuotas(t)}
		c.client.PrependReactor("create", "pods", c.reactToBinding)
		c.client.PrependReactor("patch", "pods", c.reactToPatch)
		c.client.PrependReactor("delete", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			c.terminate(action.(clienttesting.DeleteAction).GetName(), time.Hour)
			return true, nil, nil
		})
		for i := range nodes {
			c.addNode(fmt.Sprint("node", i))
		}
		t.Cleanup(func() { c.pass(time.Minute) }) // For the schedulers' goroutines to end.
		test(c)
	})
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// pass moves the bubble's clock on, and returns once all that was due has been done.
func (c *cluster) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle leaves time for the delayed writes of status and conditions.
func (c *cluster) settle() { c.pass(3 * time.Second) }

// changePod applies a change to a pod of that version, or of any if the version is empty.
func (c *cluster) changePod(name, version string, change func(*corev1.Pod) error) (*corev1.Pod, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	object, err := c.client.Tracker().Get(podsResource, namespace, name)
	if err != nil {
		return nil, err
	}
	pod := object.(*corev1.Pod)
	if version != "" && version != pod.ResourceVersion {
		return nil, apierrors.NewConflict(podsResource.GroupResource(), name, errors.New("the pod has another version"))
	}
	if err := change(pod); err != nil {
		return nil, err
	}
	if scheduled(pod).Reason == corev1.PodReasonUnschedulable {
		c.everUnschedulable = append(c.everUnschedulable, name)
	}
	c.version++
	pod.ResourceVersion = strconv.Itoa(c.version)
	return pod, c.client.Tracker().Update(podsResource, pod, namespace)
}

func (c *cluster) updatePod(name string, change func(*corev1.Pod)) {
	if _, err := c.changePod(name, "", func(pod *corev1.Pod) error { change(pod); return nil }); err != nil {
		c.Error(err)
	}
}

func (c *cluster) reactToPatch(action clienttesting.Action) (bool, runtime.Object, error) {
	patch := action.(clienttesting.PatchAction)
	var precondition metav1.PartialObjectMetadata
	if err := json.Unmarshal(patch.GetPatch(), &precondition); err != nil {
		return true, nil, err
	}
	pod, err := c.changePod(patch.GetName(), precondition.ResourceVersion, func(pod *corev1.Pod) error {
		old, _ := json.Marshal(pod)
		patched, err := strategicpatch.StrategicMergePatch(old, patch.GetPatch(), pod)
		*pod = corev1.Pod{}
		return errors.Join(err, json.Unmarshal(patched, pod))
	})
	return true, pod, err
}

func (c *cluster) reactToBinding(action clienttesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	answer := c.onBinding
	c.mu.Unlock()
	if answer == nil {
		answer = c.bind
	}
	return true, nil, answer(action.(clienttesting.CreateAction).GetObject().(*corev1.Binding))
}

func (c *cluster) answerBindings(answer func(*corev1.Binding) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onBinding = answer
}

func (c *cluster) bind(binding *corev1.Binding) error {
	_, err := c.changePod(binding.Name, binding.ResourceVersion, func(pod *corev1.Pod) error {
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
			return apierrors.NewConflict(podsResource.GroupResource(), pod.Name, errors.New("the pod is bound or terminating"))
		}
		pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
		podutil.UpdatePodCondition(&pod.Status, &corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
		return nil
	})
	return err
}

// fail answers a verb on one pod with an error. It must be called before a scheduler starts.
func (c *cluster) fail(verb, name string, err func() error) {
	c.client.PrependReactor(verb, "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.(interface{ GetName() string }).GetName() != name {
			return false, nil, nil
		}
		failure := err()
		return failure != nil, nil, failure
	})
}

type podOption func(*corev1.Pod)

func onNode(name string) podOption { return func(pod *corev1.Pod) { pod.Spec.NodeName = name } }
func priority(n int32) podOption   { return func(pod *corev1.Pod) { pod.Spec.Priority = &n } }

func cpu(amount string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func ownedBy(name string) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
	}
}

func onlyOn(node string) podOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node} }
}

func prefersNode0(pod *corev1.Pod) {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"node0"}}}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: term}},
	}}
}

func toleratesAll(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func toleratesUnreachable(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
}

// wholeNode takes all the CPU of a node.
var wholeNode = cpu("1000")

func (c *cluster) addPod(name string, options ...podOption) {
	c.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), ResourceVersion: "0", Generation: 1, CreationTimestamp: metav1.Now()},
		Spec:       corev1.PodSpec{SchedulerName: verdict.SchedulerName, Priority: new(int32(0)), Containers: []corev1.Container{{Name: "app"}}},
	}
	for _, option := range append([]podOption{cpu("1")}, options...) {
		option(pod)
	}
	c.must(c.client.Tracker().Add(pod))
}

func (c *cluster) addPods(prefix string, n int, options ...podOption) {
	c.Helper()
	for i := range n {
		c.addPod(fmt.Sprintf("%s-%03d", prefix, i), options...)
	}
}

func (c *cluster) terminate(name string, grace time.Duration) {
	c.updatePod(name, func(pod *corev1.Pod) {
		pod.Generation++
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: time.Now().Add(grace)}, new(int64(grace.Seconds()))
	})
}

func (c *cluster) removePod(name string) {
	c.Helper()
	c.must(c.client.Tracker().Delete(podsResource, namespace, name))
}

func (c *cluster) pod(name string) *corev1.Pod {
	c.Helper()
	object, err := c.client.Tracker().Get(podsResource, namespace, name)
	c.must(err)
	return object.(*corev1.Pod)
}

// count returns how many pods have names that begin so, and match.
func (c *cluster) count(prefix string, match func(*corev1.Pod) bool) (n int) {
	c.Helper()
	list, err := c.client.Tracker().List(podsResource, corev1.SchemeGroupVersion.WithKind("Pod"), namespace)
	c.must(err)
	for _, pod := range list.(*corev1.PodList).Items {
		if strings.HasPrefix(pod.Name, prefix) && match(&pod) {
			n++
		}
	}
	return n
}

func isBound(pod *corev1.Pod) bool       { return pod.Spec.NodeName != "" }
func isTerminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func isOn(node string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }
}

func hasReason(reason string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return scheduled(pod).Reason == reason }
}

var isWaiting = hasReason(v1alpha1.PodReasonWaitingForQuota)

func scheduled(pod *corev1.Pod) corev1.PodCondition {
	if _, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); condition != nil {
		return *condition
	}
	return corev1.PodCondition{}
}

func (c *cluster) expect(want int, prefix string, match func(*corev1.Pod) bool) {
	c.Helper()
	if got := c.count(prefix, match); got != want {
		c.Fatalf("%d of the pods %s* match, want %d", got, prefix, want)
	}
}

func (c *cluster) expectMessage(name, words string) {
	c.Helper()
	if pod := c.pod(name); isBound(pod) || !strings.Contains(scheduled(pod).Message, words) {
		c.Fatalf("pod %s has the node %q and the message %q, want none and %q", name, pod.Spec.NodeName, scheduled(pod).Message, words)
	}
}

func (c *cluster) expectNeverUnschedulable() {
	c.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.everUnschedulable) > 0 {
		c.Errorf("these pods were marked Unschedulable: %v", c.everUnschedulable)
	}
}

// requests counts the requests of one verb for one resource so far.
func (c *cluster) requests(verb, resource string) int {
	return len(slices.DeleteFunc(c.client.Actions(), func(action clienttesting.Action) bool { return !action.Matches(verb, resource) }))
}

func (c *cluster) addNode(name string) {
	c.Helper()
	c.must(c.client.Tracker().Add(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000"), corev1.ResourcePods: resource.MustParse("1000")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}))
}

func (c *cluster) updateNode(name string, change func(*corev1.Node)) {
	c.Helper()
	node, err := c.client.CoreV1().Nodes().Get(c.Context(), name, metav1.GetOptions{})
	c.must(err)
	change(node)
	_, err = c.client.CoreV1().Nodes().Update(c.Context(), node, metav1.UpdateOptions{})
	c.must(err)
	synctest.Wait()
}

func (c *cluster) setReady(name string, status corev1.ConditionStatus) {
	c.Helper()
	c.updateNode(name, func(node *corev1.Node) { node.Status.Conditions[0].Status = status })
}

func (c *cluster) setDown(name string) { c.setReady(name, corev1.ConditionUnknown) }

func (c *cluster) setSilent(name string) {
	c.Helper()
	c.updateNode(name, func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: verdict.SilentTaint, Effect: corev1.TaintEffectNoSchedule}}
	})
}

// setQuota creates a quota, or changes its spec.
func (c *cluster) setQuota(name, spec string) {
	c.Helper()
	q := &v1alpha1.SchedulingQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
	old, err := c.quotas.tracker.Get(quotasResource, namespace, name)
	if err == nil {
		q = old.(*v1alpha1.SchedulingQuota)
	}
	q.Spec = v1alpha1.SchedulingQuotaSpec{}
	c.must(yaml.UnmarshalStrict([]byte(spec), &q.Spec))
	q.Generation++
	if err == nil {
		c.must(c.quotas.tracker.Update(quotasResource, q, namespace))
	} else {
		c.must(c.quotas.tracker.Create(quotasResource, q, namespace))
	}
	synctest.Wait()
}

func (c *cluster) limitPods(n int) { c.setQuota("q", fmt.Sprintf(`{hard: {pods: "%d"}}`, n)) }

func (c *cluster) removeQuota(name string) {
	c.Helper()
	c.must(c.quotas.tracker.Delete(quotasResource, namespace, name))
}

// status returns the status of the quota q.
func (c *cluster) status() v1alpha1.SchedulingQuotaStatus {
	c.Helper()
	object, err := c.quotas.tracker.Get(quotasResource, namespace, "q")
	c.must(err)
	return object.(*v1alpha1.SchedulingQuota).Status
}

func (c *cluster) expectSums(used, discounted string, waiting int32) {
	c.Helper()
	if status := c.status(); status.Summary != (v1alpha1.Summary{Used: used, Discounted: discounted}) || status.WaitingPodCount != waiting {
		c.Fatalf("the quota shows %+v and %d waiting, want %q, %q and %d", status.Summary, status.WaitingPodCount, used, discounted, waiting)
	}
}

// fakeQuotas is a quota.Client.
type fakeQuotas struct {
	tracker clienttesting.ObjectTracker

	mu sync.Mutex
	// failure, if set, answers every list and write.
	failure error
	writes  int
}

func newFakeQuotas(t *testing.T) *fakeQuotas {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	return &fakeQuotas{tracker: clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())}
}

func (f *fakeQuotas) failWith(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
}

func (f *fakeQuotas) countWrites() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.writes
}

func (f *fakeQuotas) IsWatchListSemanticsUnSupported() bool { return true }

func (f *fakeQuotas) List(context.Context, metav1.ListOptions) (*v1alpha1.SchedulingQuotaList, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		return nil, f.failure
	}
	list, err := f.tracker.List(quotasResource, v1alpha1.SchemeGroupVersion.WithKind("SchedulingQuota"), metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	return list.(*v1alpha1.SchedulingQuotaList), nil
}

func (f *fakeQuotas) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return f.tracker.Watch(quotasResource, metav1.NamespaceAll, options)
}

func (f *fakeQuotas) SetStatus(_ context.Context, q *v1alpha1.SchedulingQuota, status v1alpha1.SchedulingQuotaStatus) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes++
	object, err := f.tracker.Get(quotasResource, q.Namespace, q.Name)
	if err = errors.Join(f.failure, err); err != nil {
		return err
	}
	stored := object.(*v1alpha1.SchedulingQuota)
	stored.Status = status
	return f.tracker.Update(quotasResource, stored, q.Namespace)
}
