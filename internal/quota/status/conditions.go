package status

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/waiting"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

const (
	// conditionDelay lets a pod that waits only for a moment go without a write.
	conditionDelay = 200 * time.Millisecond
	// conditionsPerTurn is how many pods of one namespace are written before other namespaces have their turn.
	conditionsPerTurn = 25
	conditionWorkers  = 4
	// clearDelay is how long a pod that is blocked elsewhere has to reach the plugin before its condition is taken off.
	clearDelay = 5 * time.Second
)

// ConditionWriter tells each waiting pod why it waits. The scheduler writes nothing
// for a pod that never enters its queue, and what it writes for the others makes autoscalers add nodes.
type ConditionWriter struct {
	source Source
	clock  clock.PassiveClock
	lister corelisters.PodLister
	pods   coreclient.PodsGetter
	events coreclient.EventsGetter
	queue  workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// sent is by namespace. Its records need no lock, as one worker has a namespace at a time.
	sent map[string]map[types.UID]*sent
}

// sent is what the writer has sent for a waiting pod.
type sent struct {
	refusals []ledger.Refusal
	// patched is the last resourceVersion of the pod that was patched, or was refused as out of date.
	patched  string
	hasEvent bool
	failures int
}

// update is a pod whose condition is to give these refusals.
type update struct {
	pod      *corev1.Pod
	refusals []ledger.Refusal
	sent     *sent
}

// NewConditionWriter returns a writer that takes the pods' current conditions from lister.
func NewConditionWriter(source Source, clock clock.PassiveClock, lister corelisters.PodLister, pods coreclient.PodsGetter, events coreclient.EventsGetter) *ConditionWriter {
	return &ConditionWriter{
		source: source, clock: clock, lister: lister, pods: pods, events: events, sent: map[string]map[types.UID]*sent{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
}

// Enqueue has the conditions of a namespace's pods brought up to date.
func (w *ConditionWriter) Enqueue(namespace string) { w.queue.AddAfter(namespace, conditionDelay) }

// Run writes until ctx ends.
func (w *ConditionWriter) Run(ctx context.Context) {
	for range conditionWorkers {
		go func() {
			for w.processNext(ctx) {
			}
		}()
	}
	<-ctx.Done()
	w.queue.ShutDown()
}

func (w *ConditionWriter) processNext(ctx context.Context) bool {
	namespace, shutDown := w.queue.Get()
	if shutDown {
		return false
	}
	defer w.queue.Done(namespace)
	pods := w.source.Waiting(namespace)
	updates := w.updates(namespace, pods)
	failure := w.clearBlockedElsewhere(ctx, namespace, pods)
	for _, u := range updates[:min(len(updates), conditionsPerTurn)] {
		if err := w.write(ctx, u); err != nil {
			u.sent.failures++
			failure = err
		}
	}
	if failure != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(nil, "Could not tell a pod whether it waits for quota", "namespace", namespace, "err", text.Clean(failure.Error()))
		w.queue.AddRateLimited(namespace)
		return true
	}
	w.queue.Forget(namespace)
	if len(updates) > conditionsPerTurn {
		w.queue.Add(namespace)
	}
	return true
}

// sentFor returns a record for each of a namespace's waiting pods, and drops the records of all its other pods.
func (w *ConditionWriter) sentFor(namespace string, pods []waiting.Pod) map[types.UID]*sent {
	w.mu.Lock()
	defer w.mu.Unlock()
	records := make(map[types.UID]*sent, len(pods))
	for _, p := range pods {
		if p.State.IsWaiting() {
			records[p.Pod.UID] = cmp.Or(w.sent[namespace][p.Pod.UID], &sent{})
		}
	}
	w.sent[namespace] = records
	if len(records) == 0 {
		delete(w.sent, namespace)
	}
	return records
}

// updates returns the waiting pods whose condition is missing or wrong, the most urgent first.
func (w *ConditionWriter) updates(namespace string, pods []waiting.Pod) (updates []update) {
	records := w.sentFor(namespace, pods)
	for _, p := range pods {
		if p.State != waiting.Refused && p.State != waiting.Surplus {
			continue
		}
		record := records[p.Pod.UID]
		pod, err := w.lister.Pods(namespace).Get(p.Pod.Name)
		if err != nil || pod.UID != p.Pod.UID || pod.Spec.NodeName != "" || pod.ResourceVersion == record.patched {
			continue // The pod's next version is on its way, and queues the namespace again.
		}
		if condition := scheduledCondition(pod); condition.Reason == v1alpha1.PodReasonWaitingForQuota {
			if ledger.SameCauses(p.Refusals, record.refusals) {
				continue
			}
			if record.refusals == nil && ledger.MessageIsCurrent(p.Refusals, condition.Message) {
				record.refusals = p.Refusals // It was written by an earlier leader, or before the pod's last cycle.
				continue
			}
		}
		updates = append(updates, update{pod: pod, refusals: p.Refusals, sent: record})
	}
	slices.SortFunc(updates, func(a, b update) int {
		return cmp.Or(cmp.Compare(a.sent.failures, b.sent.failures), cmp.Compare(urgency(b.pod), urgency(a.pod)),
			a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time))
	})
	return updates
}

// urgency puts the pods that autoscalers would act on before those that say nothing, and those before the rest.
func urgency(pod *corev1.Pod) int {
	switch scheduledCondition(pod).Reason {
	case corev1.PodReasonUnschedulable:
		return 2
	case v1alpha1.PodReasonWaitingForQuota:
		return 0
	}
	return 1
}

func scheduledCondition(pod *corev1.Pod) corev1.PodCondition {
	if _, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); condition != nil {
		return *condition
	}
	return corev1.PodCondition{}
}
