package quota

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// cache are all that the plugin knows, under one lock.
type Cache struct {
	clock clock.Clock
	// dirty tells the requeuer that there may be work for it.
	dirty chan struct{}

	mu      sync.Mutex
	ledger  *Ledger
	waiting waitingPods
	// nominees are the pods that are charged while their victims go.
	nominees map[types.UID]*Request
}

func NewCache(clock clock.Clock) *Cache {
	return &Cache{
		clock:    clock,
		dirty:    make(chan struct{}, 1),
		ledger:   New(clock.Now()),
		waiting:  newWaitingPods(),
		nominees: map[types.UID]*Request{},
	}
}

// lock also brings the ledger up to the present.
func (c *Cache) lock() {
	c.mu.Lock()
	c.ledger.Advance(c.clock.Now())
}

// unlock also calls the requeuer if anything has changed.
func (c *Cache) unlock() {
	changed := c.ledger.HasChanges() || len(c.waiting.changed) > 0
	c.mu.Unlock()
	if changed {
		select {
		case c.dirty <- struct{}{}:
		default:
		}
	}
}

// Snapshot is what Check saw in the same moment as the sums. A pod that got its
// room from a node's death can therefore be kept off that node.
type Snapshot struct {
	Request      *Request
	HasQuota     bool
	Down, Silent NodeSet
}

func (c *Cache) Check(pod *corev1.Pod) (Snapshot, []Refusal) {
	c.lock()
	defer c.unlock()
	c.endNomination(pod)
	seen := Snapshot{Request: &Request{Pod: pod}, HasQuota: c.ledger.HasQuota(pod.Namespace), Down: c.ledger.Down(), Silent: c.ledger.Silent()}
	return seen, c.admit(seen.Request)
}

func (c *Cache) Reserve(request *Request, node string) []Refusal {
	c.lock()
	defer c.unlock()
	refusals := c.admit(request)
	if len(refusals) == 0 {
		c.ledger.Assume(request, node)
	}
	return refusals
}

// admit seats a refused pod in the waiting room under the same lock as the
// refusal, so that no room can appear unseen in between.
func (c *Cache) admit(request *Request) []Refusal {
	refusals := c.ledger.Check(request)
	if len(refusals) > 0 {
		c.waiting.add(*request, refusals, c.clock.Now())
	} else if w := c.waiting.delete(request.Pod); w != nil {
		quotaWait.Observe(c.clock.Since(w.since).Seconds())
	}
	return refusals
}

func (c *Cache) Nominate(request *Request, node string) {
	c.lock()
	defer c.unlock()
	c.ledger.Assume(request, node)
	c.nominees[request.Pod.UID] = request
}

func (c *Cache) endNomination(pod *corev1.Pod) {
	if request := c.nominees[pod.UID]; request != nil {
		c.ledger.Forget(request)
		delete(c.nominees, pod.UID)
	}
}

func (c *Cache) Forget(request *Request) {
	c.lock()
	defer c.unlock()
	c.ledger.Forget(request)
}

func (c *Cache) IsAssumed(request *Request) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.IsAssumed(request)
}

func (c *Cache) IsWaiting(pod *corev1.Pod) bool {
	c.lock()
	defer c.unlock()
	return c.waiting.find(pod) != nil
}

func (c *Cache) setPod(pod *corev1.Pod) {
	c.lock()
	defer c.unlock()
	c.ledger.SetPod(pod)
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		c.waiting.delete(pod)
		c.endNomination(pod)
	} else {
		c.waiting.update(pod)
	}
}

func (c *Cache) RemovePod(pod *corev1.Pod) {
	c.lock()
	defer c.unlock()
	c.ledger.RemovePod(pod)
	c.waiting.delete(pod)
	c.endNomination(pod)
}

func (c *Cache) setNode(node *corev1.Node) {
	c.lock()
	defer c.unlock()
	c.ledger.SetNode(node.Name, verdict.IsDown(node))
}

func (c *Cache) removeNode(node *corev1.Node) {
	c.lock()
	defer c.unlock()
	c.ledger.RemoveNode(node.Name)
}

// IsUp reports whether a node exists and is not down.
func (c *Cache) IsUp(node string) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.IsUp(node)
}

// SetSilent records whether a node is silent.
func (c *Cache) SetSilent(node string, silent bool) {
	c.lock()
	defer c.unlock()
	c.ledger.SetSilent(node, silent)
}

func (c *Cache) setQuota(q *v1alpha1.SchedulingQuota) {
	c.lock()
	defer c.unlock()
	c.ledger.SetQuota(q)
}

func (c *Cache) removeQuota(q *v1alpha1.SchedulingQuota) {
	c.lock()
	defer c.unlock()
	c.ledger.RemoveQuota(q)
}

// quotaReport is one quota's sums, with the number of pods it keeps waiting.
type quotaReport struct {
	Totals
	waiting int32
}

func (c *Cache) reports(namespace string) []quotaReport {
	c.lock()
	defer c.unlock()
	var reports []quotaReport
	for _, totals := range c.ledger.Totals(namespace) {
		reports = append(reports, quotaReport{Totals: totals, waiting: c.waiting.count(namespace, totals.Quota.Name)})
	}
	return reports
}

func (c *Cache) namespaces() []string {
	c.lock()
	defer c.unlock()
	return c.ledger.Namespaces()
}
