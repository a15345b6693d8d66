// Package quota enforces SchedulingQuotas.
//
// A Ledger keeps each quota's sums current as pods, nodes and time change, so
// checking a pod costs the same however many pods its namespace has. A Cache is
// the scheduler's ledger: informers feed it, and it wakes the pods that it has
// refused, tells them why they wait, writes the quotas' status and serves their metrics.
package quota

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

// Cache keeps a ledger and the waiting pods under one lock. It is safe for concurrent use.
type Cache struct {
	clock clock.Clock
	// dirty tells the requeue loop that a namespace has changed.
	dirty chan struct{}

	mu      sync.Mutex
	ledger  *Ledger
	waiting *waitingPods
	// queued has the requests that have passed Gate, so that Check need not evaluate their pods again.
	queued map[types.UID]*Request
}

// Snapshot is what Check saw at the same moment as the sums. A pod that got its
// room from a node's death can therefore be kept off that node.
type Snapshot struct {
	Request      *Request
	HasQuota     bool
	Down, Silent NodeSet
}

// NewCache returns an empty cache. Start fills it.
func NewCache(clock clock.Clock) *Cache {
	ledger := NewLedger(clock.Now())
	return &Cache{
		clock:   clock,
		dirty:   make(chan struct{}, 1),
		ledger:  ledger,
		waiting: newWaitingPods(ledger.changed),
		queued:  map[types.UID]*Request{},
	}
}

// lock also brings the ledger up to the present.
func (c *Cache) lock() {
	c.mu.Lock()
	c.ledger.advance(c.clock.Now())
}

// unlock also signals the requeue loop if a namespace has changed.
func (c *Cache) unlock() {
	changed := len(c.ledger.changed)+len(c.waiting.changed) > 0
	c.mu.Unlock()
	if changed {
		select {
		case c.dirty <- struct{}{}:
		default:
		}
	}
}

// Gate returns the refusals of the quotas that a pod does not fit, as the pod is
// about to enter the scheduling queue. A refused pod waits until it is woken.
func (c *Cache) Gate(pod *corev1.Pod) []Refusal {
	c.lock()
	defer c.unlock()
	request := c.takeRequest(pod)
	if refusals := c.check(request); len(refusals) > 0 {
		return refusals
	}
	if w := c.waiting.find(pod); w != nil && !c.waiting.isWoken(w) {
		c.waiting.wokenAt[w] = c.clock.Now()
		c.waiting.changed.Insert(pod.Namespace)
	}
	// A pod that is already charged may have had its last event, and then nothing would drop its request.
	if c.ledger.find(pod) == nil {
		c.queued[pod.UID] = request
	}
	return nil
}

// takeRequest drops a pod's queued request. It returns that request, or a new one if the pod has changed since.
func (c *Cache) takeRequest(pod *corev1.Pod) *Request {
	request := c.queued[pod.UID]
	if delete(c.queued, pod.UID); request == nil || request.Pod != pod {
		return &Request{Pod: pod}
	}
	return request
}

// Check is like Gate, at the start of a pod's scheduling cycle. A pod that fits is no longer waiting.
func (c *Cache) Check(pod *corev1.Pod) (Snapshot, []Refusal) {
	c.lock()
	defer c.unlock()
	seen := Snapshot{Request: c.takeRequest(pod), HasQuota: c.ledger.hasQuota(pod.Namespace), Down: c.ledger.down, Silent: c.ledger.silent}
	return seen, c.admit(seen.Request)
}

// Reserve checks a pod again, and charges it if it still fits. It returns the
// request for Forget, which is a new one each time: a gang's pod is reserved
// twice in one cycle, and the first Unreserve must not end the second charge.
func (c *Cache) Reserve(checked *Request, node string) (*Request, []Refusal) {
	c.lock()
	defer c.unlock()
	request := *checked
	refusals := c.admit(&request)
	if len(refusals) == 0 {
		c.ledger.Assume(&request, node)
	}
	return &request, refusals
}

func (c *Cache) admit(request *Request) []Refusal {
	refusals := c.check(request)
	if len(refusals) == 0 {
		if w := c.waiting.delete(request.Pod); w != nil {
			quotaWait.Observe(c.clock.Since(w.since).Seconds())
		}
	}
	return refusals
}

// check records a refused pod as waiting under the same lock as the refusal, so
// that no room can appear unseen in between.
func (c *Cache) check(request *Request) []Refusal {
	refusals := c.ledger.Check(request)
	if len(refusals) > 0 {
		c.ledger.endNomination(request.Pod)
		c.ledger.setUnplaced(request.Pod, nil)
		c.waiting.add(*request, refusals, c.clock.Now())
	}
	return refusals
}

// Nominate charges a pod that has preempted others, until Forget is called or the
// pod is refused, reserved, bound or deleted.
func (c *Cache) Nominate(request *Request, node string) {
	c.lock()
	defer c.unlock()
	// A pod that has been refused since its cycle has lost its nomination.
	if c.waiting.find(request.Pod) == nil {
		c.ledger.assume(&entry{Request: *request, node: node, assumed: request, nominated: true})
	}
}

// HasVictims reports whether a node is up, and pods that were preempted are still terminating there.
func (c *Cache) HasVictims(node string) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.hasVictims(node)
}

// Forget undoes Reserve or Nominate, unless the pod has since been bound or reserved again.
func (c *Cache) Forget(request *Request) {
	c.lock()
	defer c.unlock()
	c.ledger.Forget(request)
}

// IsAssumed reports whether Forget would end a charge.
func (c *Cache) IsAssumed(request *Request) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.isAssumed(request)
}

// IsWaiting reports whether a pod is waiting for room in a quota.
func (c *Cache) IsWaiting(pod *corev1.Pod) bool {
	c.lock()
	defer c.unlock()
	return c.waiting.find(pod) != nil
}

// WaitsOnlyForQuota reports whether a pod is waiting, and no node could change that.
func (c *Cache) WaitsOnlyForQuota(pod *corev1.Pod) bool {
	c.lock()
	defer c.unlock()
	w := c.waiting.find(pod)
	return w != nil && !w.surplus
}

// totals returns the sums of a namespace's quotas, with their counts of waiting pods.
func (c *Cache) totals(namespace string) []Totals {
	c.lock()
	defer c.unlock()
	all := c.ledger.Totals(namespace)
	for i := range all {
		all[i].waiting = c.waiting.count(namespace, all[i].Quota.Name)
	}
	return all
}

// namespaces returns the namespaces that have a quota, sorted.
func (c *Cache) namespaces() []string {
	c.lock()
	defer c.unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.ledger.namespaces)), func(name string) bool { return !c.ledger.hasQuota(name) })
}
