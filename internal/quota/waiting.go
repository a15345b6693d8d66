package quota

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// waitingPods are the pods that a quota has refused.
type waitingPods struct {
	byNamespace map[string]map[types.UID]*waitingPod
	// wokenAt has the pods that were sent back to the scheduler and have not had their cycle since.
	wokenAt map[*waitingPod]time.Time
	// lapsed has the pods that were woken in vain, and may still say that they wait.
	lapsed map[types.UID]lapse
	// misses counts, by namespace, the cycles that have found no node since its last review.
	misses map[string]int
	// changed has the namespaces whose waiting pods have changed.
	changed sets.Set[string]
	// toReview is the ledger's set of changed namespaces. A change here is added
	// to it only if it may let a pod through, since a review checks every waiting pod.
	toReview sets.Set[string]
}

type waitingPod struct {
	Request
	refusals []Refusal
	since    time.Time
	// surplus is set if the pod found no node either, and the scheduler tries it again when the nodes change.
	surplus bool
	// report belongs to the conditionWriter, which uses it without the cache's lock.
	report report
}

func newWaitingPods(toReview sets.Set[string]) *waitingPods {
	return &waitingPods{
		byNamespace: map[string]map[types.UID]*waitingPod{},
		wokenAt:     map[*waitingPod]time.Time{},
		lapsed:      map[types.UID]lapse{},
		misses:      map[string]int{},
		changed:     sets.New[string](),
		toReview:    toReview,
	}
}

func (p *waitingPods) find(pod *corev1.Pod) *waitingPod {
	return p.byNamespace[pod.Namespace][pod.UID]
}

func (p *waitingPods) isWoken(w *waitingPod) bool {
	_, woken := p.wokenAt[w]
	return woken
}

func (p *waitingPods) add(request Request, refusals []Refusal, now time.Time) {
	pod := request.Pod
	w := p.find(pod)
	if w == nil {
		if p.byNamespace[pod.Namespace] == nil {
			p.byNamespace[pod.Namespace] = map[types.UID]*waitingPod{}
		}
		w = &waitingPod{since: now}
		p.byNamespace[pod.Namespace][pod.UID] = w
	}
	if w.Pod == nil || w.Pod.Generation <= pod.Generation {
		w.Request = request
	} else {
		p.toReview.Insert(pod.Namespace) // The refusal was of an earlier spec.
	}
	w.refusals, w.surplus = refusals, false
	delete(p.lapsed, pod.UID)
	p.endWake(w)
	p.changed.Insert(pod.Namespace)
}

// endWake passes on the room that was set aside for a pod, if it was woken.
func (p *waitingPods) endWake(w *waitingPod) {
	if p.isWoken(w) {
		delete(p.wokenAt, w)
		p.toReview.Insert(w.Pod.Namespace)
	}
}

// update records a waiting pod's new version. With a new spec or owner, the pod may fit.
func (p *waitingPods) update(pod *corev1.Pod) {
	w := p.find(pod)
	if w == nil {
		return
	}
	p.changed.Insert(pod.Namespace)
	if updated := (Request{Pod: pod}); w.Pod.Generation < pod.Generation || w.owner() != updated.owner() {
		w.Request = updated
		p.toReview.Insert(pod.Namespace)
	}
}

// delete returns what was recorded of a pod, or nil if the pod was not waiting.
func (p *waitingPods) delete(pod *corev1.Pod) *waitingPod {
	delete(p.lapsed, pod.UID)
	w := p.find(pod)
	if w != nil {
		p.endWake(w)
		delete(p.byNamespace[pod.Namespace], pod.UID)
		if len(p.byNamespace[pod.Namespace]) == 0 {
			delete(p.byNamespace, pod.Namespace)
		}
		p.changed.Insert(pod.Namespace)
	}
	return w
}

// count returns how many pods the quota of that name has refused.
func (p *waitingPods) count(namespace, name string) int32 {
	var n int32
	for _, w := range p.byNamespace[namespace] {
		if slices.ContainsFunc(w.refusals, func(refusal Refusal) bool { return refusal.Quota == name }) {
			n++
		}
	}
	return n
}

// byPriorityAndAge is the order in which waiting pods get room.
func byPriorityAndAge(a, b *Request) int {
	return cmp.Or(
		cmp.Compare(corev1helpers.PodPriority(b.Pod), corev1helpers.PodPriority(a.Pod)),
		a.Pod.CreationTimestamp.Compare(b.Pod.CreationTimestamp.Time),
		cmp.Compare(a.Pod.Name, b.Pod.Name))
}
