package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// view is one way that a node and its Lease may have looked to a program.
type view struct {
	ready corev1.ConditionStatus
	// age is how long Ready had had that status, and quiet how long the Lease had gone unrenewed.
	// In a live read of a down node, age is for how long its timers had run.
	age, quiet                  time.Duration
	fresh, held, fenced, byHand bool
	// renewed is the Lease's time.
	renewed time.Time
	tainted bool
	address string
	// excuse is set if the view is older than the docs promise.
	excuse excuse
}

func (v view) down() bool { return v.ready != corev1.ConditionTrue }

// silent leaves the brake aside, and what the machine does, which no API object shows.
func (v view) silent() bool {
	if v.address == "" {
		return !v.down() && v.quiet >= promised.silentAfter
	}
	return v.ready != corev1.ConditionUnknown && v.quiet > cluster.ShortTimers.LeaseRenewal
}

// newView returns a node at t, with a Lease that was seen at leaseSeen.
func newView(node *corev1.Node, lease *coordinationv1.Lease, leaseSeen, t time.Time) view {
	renewed, ready := lease.Spec.RenewTime.Time, readyCondition(node)
	v := view{
		ready: ready.Status, age: t.Sub(ready.LastTransitionTime.Time), quiet: leaseSeen.Sub(renewed), renewed: renewed,
		held: metav1.HasAnnotation(node.ObjectMeta, holdAnnotation), tainted: hasSilentTaint(node), address: addressOf(node),
	}
	v.fresh = v.quiet < time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second
	v.fenced = v.down() && !v.fresh && slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == shutdownTaint || taint.Key == fencedTaint && !taint.TimeAdded.Time.Before(renewed)
	})
	v.byHand = v.fenced && slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == fencedTaint })
	return v
}

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// views returns every way that a node may have been in a window.
func (r *record) views(name string, w window) []view {
	var views []view
	leases := r.leases[name].during(w)
	for _, node := range r.nodes[name].during(w) {
		for i, lease := range leases {
			seen := w.to
			if i+1 < len(leases) && w.replacedBy(leases[i+1]).Before(seen) {
				seen = w.replacedBy(leases[i+1])
			}
			views = append(views, newView(node.Node, lease.Lease, seen, w.to))
		}
	}
	return views
}

// others is what the brake for one node goes by, beside the other nodes' conditions.
type others struct {
	// overdue nodes count as down, unless they are among those that may answer.
	overdue, mayAnswer []string
}

// countedByBrake returns the nodes that at t were certainly down, only just back, or among the overdue.
func (r *record) countedByBrake(t time.Time, o others) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.nodes)), func(name string) bool {
		return slices.Contains(o.mayAnswer, name) || slices.ContainsFunc(r.views(name, window{from: t, to: t}), func(v view) bool {
			return v.fenced || !v.down() && v.age >= promised.cooldown && !slices.Contains(o.overdue, name)
		})
	})
}

func (r *record) braked(t time.Time, o others) bool {
	return len(r.countedByBrake(t, o)) > promised.maxNotReadyNodes
}

// brakedThroughout reports whether no count in a window could have left the brake off.
// Only a write can engage it, so it is enough to count at each write and at the end.
func (r *record) brakedThroughout(w window, o others) bool {
	if !r.braked(w.to, o) {
		return false
	}
	for name, versions := range r.nodes {
		for _, v := range slices.Concat(versions.during(w), r.leases[name].during(w)) {
			if !v.latest.Before(w.from) && v.latest.Before(w.to) && !r.braked(v.latest, o) {
				return false
			}
		}
	}
	return true
}

// requireBrakeOff judges a write by every count of the nodes that it may have relied on.
func (f *findings) requireBrakeOff(i invariant, w checkedWrite, overdue []string) {
	e, o := w.event, others{overdue: overdue, mayAnswer: f.mayAnswer(w)}
	windows := f.windows(e.request, brakeMaxAge)
	for _, list := range f.nodeLists {
		if from := windows[0].from; list.received().Before(from) && !list.completed().Before(from) {
			windows = append(windows, window{from: list.received(), to: e.received(), excuse: slowRead})
		}
	}
	for _, name := range f.countedByBrake(e.received(), o) {
		e = e.with(f.nodes[name].during(windows[0])...)
	}
	if len(overdue) > 0 {
		e.what += fmt.Sprintf(" (overdue too: %v)", overdue)
	}
	f.requireInWindow(i, e, windows, func(w window) bool { return !f.brakedThroughout(w, o) })
}

// secondsBraked is for how long the brake had to be engaged.
func (r *record) secondsBraked() (seconds int) {
	for t := r.Started; !t.IsZero() && t.Before(r.Ended); t = t.Add(time.Second) {
		if r.braked(t, others{}) {
			seconds++
		}
	}
	return seconds
}
