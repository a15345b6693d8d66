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
	// wokenAt has the pods that were sent back to the scheduler and have not been checked since.
	wokenAt map[*waitingPod]time.Time
	// changed is the ledger's set of changed namespaces, which changes here are added to.
	changed sets.Set[string]
}

type waitingPod struct {
	Request
	refusals []Refusal
	since    time.Time
}

func newWaitingPods(changed sets.Set[string]) *waitingPods {
	return &waitingPods{byNamespace: map[string]map[types.UID]*waitingPod{}, wokenAt: map[*waitingPod]time.Time{}, changed: changed}
}

func (p *waitingPods) find(pod *corev1.Pod) *waitingPod {
	return p.byNamespace[pod.Namespace][pod.UID]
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
	w.Request, w.refusals = request, refusals
	delete(p.wokenAt, w)
	p.changed.Insert(pod.Namespace)
}

// update records a waiting pod's new spec, with which the pod may fit.
func (p *waitingPods) update(pod *corev1.Pod) {
	if w := p.find(pod); w != nil && w.Pod.Generation != pod.Generation {
		w.Request = Request{Pod: pod}
		p.changed.Insert(pod.Namespace)
	}
}

// delete returns what was recorded of a pod, or nil if the pod was not waiting.
func (p *waitingPods) delete(pod *corev1.Pod) *waitingPod {
	w := p.find(pod)
	if w != nil {
		delete(p.wokenAt, w)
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

// inOrder returns a namespace's requests by priority, then by age.
func (p *waitingPods) inOrder(namespace string) []*Request {
	requests := make([]*Request, 0, len(p.byNamespace[namespace]))
	for _, w := range p.byNamespace[namespace] {
		requests = append(requests, &w.Request)
	}
	slices.SortFunc(requests, func(a, b *Request) int {
		return cmp.Or(
			cmp.Compare(corev1helpers.PodPriority(b.Pod), corev1helpers.PodPriority(a.Pod)),
			a.Pod.CreationTimestamp.Compare(b.Pod.CreationTimestamp.Time),
			cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	return requests
}
