package main

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/test/cluster"
)

// placedPod is the latest version of a pod that has been bound.
type placedPod struct {
	*version
	// revived is the version in which it last went back from Failed to Running, as a kubelet that was cut off can make it.
	revived *version
	// outlastedLeader is set if its binding was received under one leader and stored under the next.
	outlastedLeader bool
}

// quotaReplay is one SchedulingQuota, as its pods are replayed in the order in which they were written.
type quotaReplay struct {
	*findings
	workload
	bound      map[types.UID]placedPod
	hasBacklog bool
	// unreserved are the pods that ended on a healthy node, and whose room the backlog has not yet taken.
	unreserved timeline
	// admitted are the backlog's Jobs that have had room, which is then theirs.
	admitted sets.Set[types.UID]
}

// judgeBindings recounts a quota from nothing at each binding.
func (f *findings) judgeBindings(w workload) {
	q := quotaReplay{findings: f, workload: w, bound: map[types.UID]placedPod{}, admitted: sets.New[types.UID]()}
	for _, v := range f.allPods {
		if v.Pod.Namespace != w.name {
			continue
		}
		q.hasBacklog = q.hasBacklog || cluster.InBacklog(v.Pod)
		if v.Pod.Spec.NodeName != "" {
			q.replay(v)
		}
	}
}

func (q *quotaReplay) replay(v *version) {
	placed, known := q.bound[v.Pod.UID]
	previous := placed.version
	placed.version = v
	q.bound[v.Pod.UID] = placed
	switch {
	case !known:
		q.judgeBinding(v)
	case !finished(previous.Pod) && (finished(v.Pod) || v.Deleted):
		if q.endedOnHealthyNode(v) {
			q.unreserved = append(q.unreserved, v)
		}
	case finished(previous.Pod) && !finished(v.Pod):
		placed.revived = v
		q.bound[v.Pod.UID] = placed
		if q.exceeded(q.charged(window{from: v.earliest, to: v.latest})) {
			q.excuse(keepsQuota, event{what: "A pod's return to Running"}.with(previous, v), revivedPod)
		}
	}
	if v.Deleted {
		delete(q.bound, v.Pod.UID)
	}
}

func (q *quotaReplay) judgeBinding(v *version) {
	r := q.bindings[v.Pod.UID]
	if q.require(isRecorded, event{what: "A binding"}.with(v), r != nil); r == nil {
		return
	}
	q.bound[v.Pod.UID] = placedPod{version: v, outlastedLeader: slices.ContainsFunc(q.takeovers(), func(t takeover) bool {
		return r.received().Before(t.first.latest) && v.revision() > t.first.revision()
	})}
	windows := q.windows(r, bindingMaxAge)
	// The scheduler checks its caches, so a late watch adds to a late request.
	windows = append(windows, window{from: windows[1].from, to: r.received(), asHeard: true, excuse: watchBehind})
	e, node := newEvent(r, "A binding"+describeDelay(windows)).with(v), v.Pod.Spec.NodeName

	q.requireInWindow(avoidsDown, e.with(q.nodes[node].during(windows[0])...), windows, func(w window) bool {
		return slices.ContainsFunc(q.views(node, w), func(v view) bool { return !v.down() })
	})
	q.judgeRoom(e, windows)
	if q.hasBacklog {
		q.judgeBesideBacklog(e, v.Pod)
	}
	q.done[bindings]++
}

func (q *quotaReplay) judgeRoom(e event, windows []window) {
	// A pod that was stored before this one may have been checked after it.
	for i := range windows {
		windows[i].to = e.completed()
	}
	charged := q.charged(windows[0])
	if !q.exceeded(charged) {
		q.require(keepsQuota, e, true)
		if q.exceeded(q.unfinished()) {
			q.done[discountsGranted]++
		}
		return
	}
	e.what += fmt.Sprintf(" (%d charged under a limit of %d)", len(charged), q.quota)
	slices.SortFunc(charged, func(a, b placedPod) int { return b.line - a.line })
	for _, pod := range charged[1:min(len(charged), listedPods)] { // The first is the one that is being bound.
		if e = e.with(pod.version); isTerminating(pod.version) {
			e = e.with(q.nodes[pod.Pod.Spec.NodeName].during(windows[0])...)
		}
	}
	for _, w := range windows {
		switch charged := q.charged(w); {
		case !q.exceeded(charged):
			q.excuse(keepsQuota, e, w.excuse)
		case !q.exceededWithout(charged, func(p placedPod) bool { return p.revived != nil && !w.replacedBy(p.revived).Before(w.from) }):
			q.excuse(keepsQuota, e, revivedPod)
		case !q.exceededWithout(charged, func(p placedPod) bool { return p.outlastedLeader }):
			q.excuse(keepsQuota, e, formerLeader)
		default:
			continue
		}
		return
	}
	q.require(keepsQuota, e, false)
}

func (q *quotaReplay) exceeded(pods []placedPod) bool { return len(pods) > int(q.quota) }

func (q *quotaReplay) exceededWithout(pods []placedPod, leftOut func(placedPod) bool) bool {
	return q.exceeded(slices.DeleteFunc(slices.Clone(pods), leftOut))
}

func (q *quotaReplay) unfinished() []placedPod {
	return slices.DeleteFunc(slices.Collect(maps.Values(q.bound)), func(p placedPod) bool { return finished(p.Pod) })
}

// charged returns the pods that no check in a window could have discounted.
func (q *quotaReplay) charged(w window) []placedPod {
	return slices.DeleteFunc(q.unfinished(), func(p placedPod) bool {
		if !isTerminating(p.version) || q.discount == discountNone {
			return false
		}
		return q.discount == discountAll || !w.to.Before(p.Pod.DeletionTimestamp.Time) || slices.ContainsFunc(q.views(p.Pod.Spec.NodeName, w), isLost)
	})
}

// isLost reports whether the scheduler may take a node for down or silent.
func isLost(v view) bool { return v.down() || v.tainted || v.quiet >= promised.silentAfter }

// endedOnHealthyNode reports whether a pod's node was Ready and untainted from the pod's deletion to its end.
func (q *quotaReplay) endedOnHealthyNode(end *version) bool {
	versions, begin := q.pods[end.Pod.UID], end
	if i := slices.IndexFunc(versions, isTerminating); i >= 0 && versions[i].revision() < end.revision() {
		begin = versions[i]
	}
	views := q.views(end.Pod.Spec.NodeName, window{from: begin.earliest, to: end.latest})
	return !slices.ContainsFunc(views, func(v view) bool { return v.down() || v.tainted })
}

// judgeBesideBacklog relies on the workload's filling its quota. All room that appears is then room that it has lost.
func (q *quotaReplay) judgeBesideBacklog(e event, pod *corev1.Pod) {
	if !cluster.InBacklog(pod) {
		q.require(keepsRoom, e, true)
		q.done[aheadOfBacklog]++
		return
	}
	job := metav1.GetControllerOf(pod).UID
	if !q.admitted.Has(job) && len(q.unreserved) > 0 {
		q.excuse(keepsRoom, e.with(q.unreserved[0]), healthyNode)
		q.unreserved = q.unreserved[1:]
	} else {
		q.require(keepsRoom, e, q.admitted.Has(job))
	}
	q.admitted.Insert(job)
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}
