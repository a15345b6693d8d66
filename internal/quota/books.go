package quota

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// books are all that the plugin knows, under one lock.
type Cache struct {
	clock clock.Clock
	// attention tells the requeuer that there may be work for it.
	attention chan struct{}

	mu      sync.Mutex
	ledger  *Ledger
	waiting waitingRoom
	// nominees are the pods that are charged while their victims go.
	nominees map[types.UID]*Request
}

func NewCache(clock clock.Clock) *Cache {
	return &Cache{
		clock:     clock,
		attention: make(chan struct{}, 1),
		ledger:    New(clock.Now()),
		waiting:   newWaitingRoom(),
		nominees:  map[types.UID]*Request{},
	}
}

// lock also brings the ledger up to the present.
func (b *Cache) lock() {
	b.mu.Lock()
	b.ledger.Advance(b.clock.Now())
}

// unlock also calls the requeuer if anything has changed.
func (b *Cache) unlock() {
	changed := b.ledger.HasChanges() || len(b.waiting.changed) > 0
	b.mu.Unlock()
	if changed {
		select {
		case b.attention <- struct{}{}:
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

func (b *Cache) Check(pod *corev1.Pod) (Snapshot, []Refusal) {
	b.lock()
	defer b.unlock()
	b.endNomination(pod)
	seen := Snapshot{Request: &Request{Pod: pod}, HasQuota: b.ledger.HasQuota(pod.Namespace), Down: b.ledger.Down(), Silent: b.ledger.Silent()}
	return seen, b.admit(seen.Request)
}

func (b *Cache) Reserve(request *Request, node string) []Refusal {
	b.lock()
	defer b.unlock()
	refusals := b.admit(request)
	if len(refusals) == 0 {
		b.ledger.Assume(request, node)
	}
	return refusals
}

// admit seats a refused pod in the waiting room under the same lock as the
// refusal, so that no room can appear unseen in between.
func (b *Cache) admit(request *Request) []Refusal {
	refusals := b.ledger.Check(request)
	if len(refusals) > 0 {
		b.waiting.seat(*request, refusals, b.clock.Now())
	} else if w := b.waiting.dismiss(request.Pod); w != nil {
		quotaWait.Observe(b.clock.Since(w.since).Seconds())
	}
	return refusals
}

func (b *Cache) Nominate(request *Request, node string) {
	b.lock()
	defer b.unlock()
	b.ledger.Assume(request, node)
	b.nominees[request.Pod.UID] = request
}

func (b *Cache) endNomination(pod *corev1.Pod) {
	if request := b.nominees[pod.UID]; request != nil {
		b.ledger.Forget(request)
		delete(b.nominees, pod.UID)
	}
}

func (b *Cache) Forget(request *Request) {
	b.lock()
	defer b.unlock()
	b.ledger.Forget(request)
}

func (b *Cache) IsAssumed(request *Request) bool {
	b.lock()
	defer b.unlock()
	return b.ledger.Holds(request)
}

func (b *Cache) IsWaiting(pod *corev1.Pod) bool {
	b.lock()
	defer b.unlock()
	return b.waiting.find(pod) != nil
}

func (b *Cache) setPod(pod *corev1.Pod) {
	b.lock()
	defer b.unlock()
	b.ledger.SetPod(pod)
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		b.waiting.dismiss(pod)
		b.endNomination(pod)
	} else {
		b.waiting.update(pod)
	}
}

func (b *Cache) RemovePod(pod *corev1.Pod) {
	b.lock()
	defer b.unlock()
	b.ledger.RemovePod(pod)
	b.waiting.dismiss(pod)
	b.endNomination(pod)
}

func (b *Cache) setNode(node *corev1.Node) {
	b.lock()
	defer b.unlock()
	b.ledger.SetNode(node.Name, verdict.IsDown(node))
}

func (b *Cache) removeNode(node *corev1.Node) {
	b.lock()
	defer b.unlock()
	b.ledger.RemoveNode(node.Name)
}

// IsUp reports whether a node exists and is not down.
func (b *Cache) IsUp(node string) bool {
	b.lock()
	defer b.unlock()
	return b.ledger.IsUp(node)
}

// SetSilent records whether a node is silent.
func (b *Cache) SetSilent(node string, silent bool) {
	b.lock()
	defer b.unlock()
	b.ledger.SetSilent(node, silent)
}

func (b *Cache) setQuota(q *v1alpha1.SchedulingQuota) {
	b.lock()
	defer b.unlock()
	b.ledger.SetQuota(q)
}

func (b *Cache) removeQuota(q *v1alpha1.SchedulingQuota) {
	b.lock()
	defer b.unlock()
	b.ledger.RemoveQuota(q)
}

// statement is one quota's sums, with the number of pods it keeps waiting.
type statement struct {
	Balance
	waiting int32
}

func (b *Cache) statements(namespace string) []statement {
	b.lock()
	defer b.unlock()
	var statements []statement
	for _, balance := range b.ledger.Balances(namespace) {
		statements = append(statements, statement{Balance: balance, waiting: b.waiting.count(namespace, balance.Quota.Name)})
	}
	return statements
}

func (b *Cache) namespaces() []string {
	b.lock()
	defer b.unlock()
	return b.ledger.Namespaces()
}
