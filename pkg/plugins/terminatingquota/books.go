package terminatingquota

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// books are all that the plugin knows, under one lock.
type books struct {
	clock clock.Clock
	// attention tells the requeuer that there may be work for it.
	attention chan struct{}

	mu      sync.Mutex
	ledger  *quota.Ledger
	waiting waitingRoom
	// nominees are the pods that are charged while their victims go.
	nominees map[types.UID]*quota.Request
}

func newBooks(clock clock.Clock) *books {
	return &books{
		clock:     clock,
		attention: make(chan struct{}, 1),
		ledger:    quota.New(clock.Now()),
		waiting:   newWaitingRoom(),
		nominees:  map[types.UID]*quota.Request{},
	}
}

// lock also brings the ledger up to the present.
func (b *books) lock() {
	b.mu.Lock()
	b.ledger.Advance(b.clock.Now())
}

// unlock also calls the requeuer if anything has changed.
func (b *books) unlock() {
	changed := b.ledger.HasChanges() || len(b.waiting.changed) > 0
	b.mu.Unlock()
	if changed {
		select {
		case b.attention <- struct{}{}:
		default:
		}
	}
}

func (b *books) check(pod *corev1.Pod) (*cycle, []quota.Refusal) {
	b.lock()
	defer b.unlock()
	b.endNomination(pod)
	seen := &cycle{request: quota.Request{Pod: pod}, hasQuota: b.ledger.HasQuota(pod.Namespace), down: b.ledger.Down(), silent: b.ledger.Silent()}
	return seen, b.admit(&seen.request)
}

func (b *books) reserve(request *quota.Request, node string) []quota.Refusal {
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
func (b *books) admit(request *quota.Request) []quota.Refusal {
	refusals := b.ledger.Check(request)
	if len(refusals) > 0 {
		b.waiting.seat(*request, refusals, b.clock.Now())
	} else if w := b.waiting.dismiss(request.Pod); w != nil {
		quotaWait.Observe(b.clock.Since(w.since).Seconds())
	}
	return refusals
}

func (b *books) hold(request *quota.Request, node string) {
	b.lock()
	defer b.unlock()
	b.ledger.Assume(request, node)
	b.nominees[request.Pod.UID] = request
}

func (b *books) endNomination(pod *corev1.Pod) {
	if request := b.nominees[pod.UID]; request != nil {
		b.ledger.Forget(request)
		delete(b.nominees, pod.UID)
	}
}

func (b *books) forget(request *quota.Request) {
	b.lock()
	defer b.unlock()
	b.ledger.Forget(request)
}

func (b *books) holds(request *quota.Request) bool {
	b.lock()
	defer b.unlock()
	return b.ledger.Holds(request)
}

func (b *books) isWaiting(pod *corev1.Pod) bool {
	b.lock()
	defer b.unlock()
	return b.waiting.find(pod) != nil
}

func (b *books) setPod(pod *corev1.Pod) {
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

func (b *books) removePod(pod *corev1.Pod) {
	b.lock()
	defer b.unlock()
	b.ledger.RemovePod(pod)
	b.waiting.dismiss(pod)
	b.endNomination(pod)
}

func (b *books) setNode(node *corev1.Node) {
	b.lock()
	defer b.unlock()
	b.ledger.SetNode(node.Name, verdict.IsDown(node))
}

func (b *books) removeNode(node *corev1.Node) {
	b.lock()
	defer b.unlock()
	b.ledger.RemoveNode(node.Name)
}

// IsUp reports whether a node exists and is not down.
func (b *books) IsUp(node string) bool {
	b.lock()
	defer b.unlock()
	return b.ledger.IsUp(node)
}

// SetSilent records whether a node is silent.
func (b *books) SetSilent(node string, silent bool) {
	b.lock()
	defer b.unlock()
	b.ledger.SetSilent(node, silent)
}

func (b *books) setQuota(q *v1alpha1.SchedulingQuota) {
	b.lock()
	defer b.unlock()
	b.ledger.SetQuota(q)
}

func (b *books) removeQuota(q *v1alpha1.SchedulingQuota) {
	b.lock()
	defer b.unlock()
	b.ledger.RemoveQuota(q)
}

// statement is one quota's sums, with the number of pods it keeps waiting.
type statement struct {
	quota.Balance
	waiting int32
}

func (b *books) statements(namespace string) []statement {
	b.lock()
	defer b.unlock()
	var statements []statement
	for _, balance := range b.ledger.Balances(namespace) {
		statements = append(statements, statement{Balance: balance, waiting: b.waiting.count(namespace, balance.Quota.Name)})
	}
	return statements
}

func (b *books) namespaces() []string {
	b.lock()
	defer b.unlock()
	return b.ledger.Namespaces()
}
