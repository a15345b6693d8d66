package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

const (
	// conditionDelay lets a pod that waits only for a moment go without a write.
	conditionDelay = 200 * time.Millisecond
	// conditionsPerTurn is how many pods of one namespace are written before other namespaces have their turn.
	conditionsPerTurn = 25
	conditionWorkers  = 4
)

// conditionWriter tells each waiting pod why it waits. The scheduler writes nothing
// for a pod that never enters its queue, and what it writes for the others makes autoscalers add nodes.
type conditionWriter struct {
	cache  *Cache
	lister corelisters.PodLister
	pods   coreclient.PodsGetter
	events coreclient.EventsGetter
	queue  workqueue.TypedRateLimitingInterface[string]
}

// report is what the conditionWriter has sent for a pod.
type report struct {
	refusals []Refusal
	// patched is the last resourceVersion of the pod that was patched, or was refused as out of date.
	patched  string
	hasEvent bool
	failures int
}

// podRefusals is a waiting pod with the refusals that are to be reported.
type podRefusals struct {
	pod      *corev1.Pod
	refusals []Refusal
	report   *report
}

// newConditionWriter makes two clients, so that pods and Events each have the scheduler's request limit.
func newConditionWriter(c *Cache, config *rest.Config, lister corelisters.PodLister) (*conditionWriter, error) {
	pods, podsErr := coreclient.NewForConfig(config)
	events, eventsErr := coreclient.NewForConfig(config)
	return &conditionWriter{
		cache: c, lister: lister, pods: pods, events: events,
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}, errors.Join(podsErr, eventsErr)
}

func (w *conditionWriter) enqueue(namespace string) { w.queue.AddAfter(namespace, conditionDelay) }

func (w *conditionWriter) run(ctx context.Context) {
	for range conditionWorkers {
		go func() {
			for w.takeTurn(ctx) {
			}
		}()
	}
	<-ctx.Done()
	w.queue.ShutDown()
}

func (w *conditionWriter) takeTurn(ctx context.Context) bool {
	namespace, shutDown := w.queue.Get()
	if shutDown {
		return false
	}
	defer w.queue.Done(namespace)
	outdated := w.outdated(namespace)
	failure := w.clearLapsed(ctx, namespace)
	for _, p := range outdated[:min(len(outdated), conditionsPerTurn)] {
		if err := w.write(ctx, p); err != nil {
			p.report.failures++
			failure = err
		}
	}
	if failure != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(nil, "Could not tell a pod whether it waits for quota", "namespace", namespace, "err", text.Clean(failure.Error()))
		w.queue.AddRateLimited(namespace)
		return true
	}
	if w.queue.Forget(namespace); len(outdated) > conditionsPerTurn {
		w.queue.Add(namespace)
	}
	return true
}

// refusalsIn returns the pods of a namespace that are waiting and have not been woken.
func (c *Cache) refusalsIn(namespace string) (all []podRefusals) {
	c.lock()
	defer c.unlock()
	for _, w := range c.waiting.byNamespace[namespace] {
		if !c.waiting.isWoken(w) {
			all = append(all, podRefusals{pod: w.Pod, refusals: w.refusals, report: &w.report})
		}
	}
	return all
}

// outdated returns the waiting pods whose condition is missing or wrong, the most urgent first.
func (w *conditionWriter) outdated(namespace string) (outdated []podRefusals) {
	for _, p := range w.cache.refusalsIn(namespace) {
		pod, err := w.lister.Pods(namespace).Get(p.pod.Name)
		if err != nil || pod.UID != p.pod.UID || pod.Spec.NodeName != "" || pod.ResourceVersion == p.report.patched {
			continue // The pod's next version is on its way, and queues the namespace again.
		}
		if p.pod = pod; scheduledCondition(pod).Reason == v1alpha1.PodReasonWaitingForQuota {
			if stillExplained(p.refusals, p.report.refusals) {
				continue
			}
			if p.report.refusals == nil && explainedBy(p.refusals, scheduledCondition(pod).Message) {
				p.report.refusals = p.refusals // It was written by an earlier leader, or before the pod's last cycle.
				continue
			}
		}
		outdated = append(outdated, p)
	}
	slices.SortFunc(outdated, func(a, b podRefusals) int {
		return cmp.Or(cmp.Compare(a.report.failures, b.report.failures), cmp.Compare(urgency(b.pod), urgency(a.pod)),
			a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time))
	})
	return outdated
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
