// Package quota enforces SchedulingQuotas in a scheduler. Its Cache puts the ledger
// and the waiting pods under one lock, feeds them from informers, wakes the pods that
// fit, and runs the writers of status.
package quota

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/status"
	"lifeboat.dev/lifeboat/internal/quota/waiting"
)

// Cache records a refused pod as waiting under the same lock as the refusal, so
// that no room can appear unseen in between. It is safe for concurrent use.
type Cache struct {
	clock clock.Clock
	// dirty tells the requeue loop that a namespace has changed.
	dirty chan struct{}

	mu      sync.Mutex
	ledger  *ledger.Ledger
	waiting *waiting.Pods
}

// Snapshot is what Admit saw at the same moment as the sums. A pod that got its
// room from a node's death can therefore be kept off that node.
type Snapshot struct {
	Request      *ledger.Request
	HasQuota     bool
	Down, Silent ledger.NodeSet
}

// NewCache returns an empty cache. Start fills it.
func NewCache(clock clock.Clock) *Cache {
	l := ledger.New(clock.Now())
	return &Cache{clock: clock, dirty: make(chan struct{}, 1), ledger: l, waiting: waiting.New(l, status.ObserveWait)}
}

// lock also brings the ledger up to the present.
func (c *Cache) lock() {
	c.mu.Lock()
	c.ledger.Advance(c.clock.Now())
}

// unlock also signals the requeue loop if a namespace has changed.
func (c *Cache) unlock() {
	changed := c.waiting.NeedsReview()
	c.mu.Unlock()
	if changed {
		select {
		case c.dirty <- struct{}{}:
		default:
		}
	}
}

// Enqueue returns the refusals of the quotas that a pod does not fit, as the pod is
// about to enter the scheduling queue. A refused pod waits until it is woken.
func (c *Cache) Enqueue(pod *corev1.Pod) []ledger.Refusal {
	c.lock()
	defer c.unlock()
	return c.waiting.Enqueue(c.waiting.Request(pod), c.clock.Now())
}

// Admit is like Enqueue, at the start of a pod's scheduling cycle. A pod that fits is no longer waiting.
func (c *Cache) Admit(pod *corev1.Pod) (Snapshot, []ledger.Refusal) {
	c.lock()
	defer c.unlock()
	seen := Snapshot{Request: c.waiting.Request(pod), HasQuota: c.ledger.HasQuota(pod.Namespace), Down: c.ledger.Down(), Silent: c.ledger.Silent()}
	return seen, c.waiting.Admit(seen.Request, c.clock.Now())
}

// Reserve checks a pod again, and charges it if it still fits. It returns the
// request for Forget, which is a new one each time: a gang's pod is reserved
// twice in one cycle, and the first Unreserve must not end the second charge.
func (c *Cache) Reserve(checked *ledger.Request, node string) (*ledger.Request, []ledger.Refusal) {
	c.lock()
	defer c.unlock()
	request := *checked
	refusals := c.waiting.Admit(&request, c.clock.Now())
	if len(refusals) == 0 {
		c.waiting.Remove(request.Pod)
		c.ledger.Assume(&request, node)
	}
	return &request, refusals
}

// Nominate charges a pod that has preempted others, until Forget is called or the
// pod is refused, reserved, bound or deleted.
func (c *Cache) Nominate(request *ledger.Request, node string) {
	c.lock()
	defer c.unlock()
	// A pod that has been refused since its cycle has lost its nomination.
	if !c.waiting.StateOf(request.Pod).IsWaiting() {
		c.waiting.Remove(request.Pod)
		c.ledger.Nominate(request, node)
	}
}

// MarkUnschedulable is called when a scheduling cycle has found no node for a pod. It
// reports whether the pod may say so. If not, the pod waits.
func (c *Cache) MarkUnschedulable(pod *corev1.Pod) bool {
	c.lock()
	defer c.unlock()
	return c.waiting.MarkUnschedulable(pod, c.clock.Now())
}

// HasVictims reports whether a node is up, and pods that were preempted are still terminating there.
func (c *Cache) HasVictims(node string) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.HasVictims(node)
}

// Forget undoes Reserve, Nominate or WithdrawBinding, unless the pod has since been bound or reserved again.
func (c *Cache) Forget(request *ledger.Request) {
	c.lock()
	defer c.unlock()
	c.ledger.Forget(request)
}

// IsAssumed reports whether Forget would end a charge.
func (c *Cache) IsAssumed(request *ledger.Request) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.IsAssumed(request)
}

// StateOf returns where a pod stands with its quotas.
func (c *Cache) StateOf(pod *corev1.Pod) waiting.State {
	c.lock()
	defer c.unlock()
	return c.waiting.StateOf(pod)
}

// Waiting implements status.Source.
func (c *Cache) Waiting(namespace string) []waiting.Pod {
	c.lock()
	defer c.unlock()
	return c.waiting.List(namespace)
}

// ConditionCleared implements status.Source.
func (c *Cache) ConditionCleared(pod *corev1.Pod) {
	c.lock()
	defer c.unlock()
	if c.waiting.StateOf(pod) == waiting.BlockedElsewhere {
		c.waiting.Remove(pod)
	}
}

// Counts implements status.Source.
func (c *Cache) Counts(namespace string) (all []status.Counts) {
	c.lock()
	defer c.unlock()
	for _, totals := range c.ledger.Totals(namespace) {
		all = append(all, status.Counts{Totals: totals, Waiting: c.waiting.Count(namespace, totals.Quota.Name)})
	}
	return all
}

// Namespaces implements status.Source.
func (c *Cache) Namespaces() []string {
	c.lock()
	defer c.unlock()
	return c.ledger.Namespaces()
}

// CountSilent implements status.Source.
func (c *Cache) CountSilent() (n int) {
	c.lock()
	defer c.unlock()
	for node := range c.ledger.Silent() {
		if c.ledger.IsUp(node) {
			n++
		}
	}
	return n
}
