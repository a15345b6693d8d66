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

// waitingRoom holds the pods that a quota has refused.
type waitingRoom struct {
	byNamespace map[string]map[types.UID]*waiter
	// changed are the namespaces whose waiters have changed.
	changed sets.Set[string]
	// wakings are the recent ones, oldest first.
	wakings []waking
}

type waking struct {
	*waiter
	at time.Time
}

type waiter struct {
	Request
	refusals []Refusal
	since    time.Time
	// woken is when the pod was last sent back to the scheduler, unless it has returned.
	woken time.Time
}

func newWaitingRoom() waitingRoom {
	return waitingRoom{byNamespace: map[string]map[types.UID]*waiter{}, changed: sets.New[string]()}
}

func (r *waitingRoom) find(pod *corev1.Pod) *waiter {
	return r.byNamespace[pod.Namespace][pod.UID]
}

func (r *waitingRoom) seat(request Request, refusals []Refusal, now time.Time) {
	pod := request.Pod
	w := r.find(pod)
	if w == nil {
		if r.byNamespace[pod.Namespace] == nil {
			r.byNamespace[pod.Namespace] = map[types.UID]*waiter{}
		}
		w = &waiter{since: now}
		r.byNamespace[pod.Namespace][pod.UID] = w
	}
	w.Request, w.refusals, w.woken = request, refusals, time.Time{}
	r.changed.Insert(pod.Namespace)
}

// update takes up a waiting pod's new spec, with which it may fit.
func (r *waitingRoom) update(pod *corev1.Pod) {
	if w := r.find(pod); w != nil && w.Pod.Generation != pod.Generation {
		w.Request = Request{Pod: pod}
		r.changed.Insert(pod.Namespace)
	}
}

// dismiss returns nil if the pod was not waiting.
func (r *waitingRoom) dismiss(pod *corev1.Pod) *waiter {
	w := r.find(pod)
	if w != nil {
		delete(r.byNamespace[pod.Namespace], pod.UID)
		if len(r.byNamespace[pod.Namespace]) == 0 {
			delete(r.byNamespace, pod.Namespace)
		}
		r.changed.Insert(pod.Namespace)
	}
	return w
}

func (r *waitingRoom) count(namespace, name string) int32 {
	var n int32
	for _, w := range r.byNamespace[namespace] {
		if slices.ContainsFunc(w.refusals, func(refusal Refusal) bool { return refusal.Quota == name }) {
			n++
		}
	}
	return n
}

// inOrder returns a namespace's requests by priority, then by age.
func (r *waitingRoom) inOrder(namespace string) []*Request {
	requests := make([]*Request, 0, len(r.byNamespace[namespace]))
	for _, w := range r.byNamespace[namespace] {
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
