package main

import (
	"slices"
	"sort"
)

// checkedWrite is one of the descheduler's writes, with what its own live reads had shown it.
type checkedWrite struct {
	event
	node  string
	views []view
}

// judgeLiveReads finds the reads of a node and its Lease that a write may have relied on.
// If there are none, the write has no views, and there is nothing more to judge it by.
func (f *findings) judgeLiveReads(request *request, node, what string) checkedWrite {
	w := checkedWrite{event: newEvent(request, what), node: node}
	windows := f.windows(request, liveReadMaxAge)
	nodes, leases := recentReads(f.nodeReads[node], windows[1]), recentReads(f.leaseReads[node], windows[1])
	w.what += describeDelay(windows)
	for _, read := range slices.Concat(nodes, leases) {
		w.lines = append(w.lines, read)
	}
	for _, node := range nodes {
		for _, lease := range leases {
			v := newView(node.answer.Node, lease.answer.Lease, lease.received(), request.received())
			if v.down() {
				v.age = request.received().Sub(f.downSince(node.answer))
			}
			switch from := windows[0].from; {
			case node.completed().Before(windows[1].from) || lease.completed().Before(windows[1].from):
				continue
			case node.completed().Before(from) || lease.completed().Before(from):
				v.excuse = delayed
			case node.received().Before(from) || lease.received().Before(from):
				v.excuse = slowRead
			}
			w.views = append(w.views, v)
		}
	}
	slices.SortStableFunc(w.views, func(a, b view) int { return slices.Index(excuses, a.excuse) - slices.Index(excuses, b.excuse) })
	f.requireSeen(readsFirst, w, func(view) bool { return true })
	return w
}

// recentReads returns the reads that were under way in a window, or else the last one before it.
func recentReads(reads []read, w window) []read {
	reads = reads[:sort.Search(len(reads), func(i int) bool { return !reads[i].received().Before(w.to) })]
	recent := slices.DeleteFunc(slices.Clone(reads), func(r read) bool { return r.completed().Before(w.from) })
	if len(recent) == 0 {
		return reads[max(len(reads)-1, 0):]
	}
	return recent
}

// requireSeen requires that a live read had shown what allows a write. The age of the most
// recent reads is reported once, under readsFirst.
func (f *findings) requireSeen(i invariant, w checkedWrite, allows func(view) bool) {
	found := slices.IndexFunc(w.views, allows)
	if found >= 0 && w.views[found].excuse != "" && (i == readsFirst || w.views[found].excuse != w.views[0].excuse) {
		f.excuse(i, w.event, w.views[found].excuse)
		return
	}
	f.require(i, w.event, found >= 0)
}

func (w checkedWrite) saw(what func(view) bool) bool { return slices.ContainsFunc(w.views, what) }
