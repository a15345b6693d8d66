package main

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// untaintLimit is how long after a renewal the silent taint may stay while a descheduler is at work. The docs give no time for that.
const untaintLimit = 5 * time.Second

func hasSilentTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == silentTaint })
}

// judgeSilentTaints judges each time that a node got the silent taint, and for how long it kept it.
func (f *findings) judgeSilentTaints(name string) {
	versions := f.nodes[name]
	for i, v := range versions {
		if !hasSilentTaint(v.Node) || i > 0 && hasSilentTaint(versions[i-1].Node) {
			continue
		}
		if f.require(isRecorded, event{what: "A silent taint"}.with(v), v.write != nil); v.write != nil {
			f.judgeSilentTaint(name, v.write)
		}
		f.judgeUntaint(name, versions[i:])
	}
}

func (f *findings) judgeSilentTaint(name string, r *request) {
	w := f.judgeLiveReads(r, name, "A silent taint")
	if len(w.views) == 0 {
		return
	}
	f.requireSeen(taintsSilent, w, func(v view) bool { return v.silent() && !v.down() && !v.held })
	f.judgeMachine(w)
	// Another node counts as up only if it has renewed its Lease since this one missed a renewal.
	missed := w.views[0].renewed.Add(cluster.ShortTimers.LeaseRenewal)
	overdue := slices.DeleteFunc(slices.Sorted(maps.Keys(f.leases)), func(other string) bool {
		return slices.ContainsFunc(f.leases[other].during(window{from: r.received(), to: r.received()}), func(v *version) bool {
			return v.latest.After(missed)
		})
	})
	f.requireBrakeOff(sparesInOutage, w, overdue)
}

// judgeUntaint takes a node's versions from the one that got the taint.
func (f *findings) judgeUntaint(name string, versions timeline) {
	renewal := slices.IndexFunc(f.leases[name], func(v *version) bool { return v.revision() > versions[0].revision() })
	if renewal < 0 {
		return
	}
	e, until := event{what: "A silent taint that stayed"}.with(versions[0], f.leases[name][renewal]), f.Ended
	if off := slices.IndexFunc(versions, func(v *version) bool { return !hasSilentTaint(v.Node) }); off >= 0 {
		e, until = e.with(versions[off]), versions[off].earliest
	}
	f.require(untaints, e, f.atWork(f.leases[name][renewal].latest, until) <= untaintLimit)
}
