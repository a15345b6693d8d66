package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	// probeMargin is by how much an outage must be shorter than unansweredAfter, if it is to cost no pod.
	probeMargin = 2 * time.Second
	// probeMaxAge is how long ago a machine may have come back when a write takes it for off. The
	// probe dials once a second, and the write's checks may be a second old.
	probeMaxAge = time.Second + liveReadMaxAge
)

// noteMachines notes what no API object shows: when each node's own machine dropped packets.
func (s *soak) noteMachines() {
	s.notes.Dropped = map[string][]stretch{}
	for i := range nodeCount {
		machine := s.Kubelet(nodeName(i)).Machine
		address := machine.Endpoint.Addr().String()
		for _, o := range machine.Outages() {
			s.notes.Dropped[address] = append(s.notes.Dropped[address], stretch{From: o.From, To: cmp.Or(o.To, time.Now())})
		}
	}
}

func addressOf(node *corev1.Node) string {
	if len(node.Status.Addresses) == 0 {
		return ""
	}
	return node.Status.Addresses[0].Address
}

// droppedIn returns the outages of an address that reach into a window.
func (n notes) droppedIn(address string, w window) []stretch {
	return slices.DeleteFunc(slices.Clone(n.Dropped[address]), func(s stretch) bool { return s.From.After(w.to) || s.To.Before(w.from) })
}

// droppedThroughout reports whether nothing answered at an address for all of a window.
func (n notes) droppedThroughout(address string, w window) bool {
	return slices.ContainsFunc(n.Dropped[address], func(s stretch) bool { return !s.From.After(w.from) && !s.To.Before(w.to) })
}

// judgeMachine judges a write that only a node's silence allows, by what its machine really did.
func (f *findings) judgeMachine(w checkedWrite) {
	if w.saw(func(v view) bool { return v.address == "" }) {
		return
	}
	windows := f.windows(w.request, probeMaxAge)
	var outages []stretch
	for _, v := range w.views {
		outages = append(outages, f.droppedIn(v.address, windows[1])...)
	}
	outages = slices.Compact(outages)
	e := w.event
	e.what += fmt.Sprintf(", and the machine was out %v", outages)
	f.requireInWindow(waitsForMachine, e, windows, func(in window) bool {
		return slices.ContainsFunc(outages, func(o stretch) bool {
			return !o.To.Before(in.from) && o.overlap(o.From, in.to) >= promised.unansweredAfter-probeMargin
		})
	})
	renewal := f.renewalOutOfReach(w.node, w.received())
	if renewal != nil {
		e = e.with(renewal)
	}
	f.require(sparesOutOfReach, e, renewal == nil)
}

// renewalOutOfReach returns a renewal by which the leader knew at t that its probe does not reach a node, or nil.
// The node's address has not answered since a while before that renewal.
func (r *record) renewalOutOfReach(name string, t time.Time) *version {
	for _, renewal := range r.leases[name].during(window{from: t.Add(-time.Minute), to: t}) {
		unanswered := window{from: renewal.earliest.Add(-probeMargin), to: t}
		if renewal.latest.Before(t) && !r.probingSince(t).After(unanswered.from) && r.unansweredThroughout(name, unanswered) {
			return renewal
		}
	}
	return nil
}

// unansweredThroughout reports whether a node had an address for all of a window, and nothing answered there.
func (r *record) unansweredThroughout(name string, w window) bool {
	return !slices.ContainsFunc(r.nodes[name].during(w), func(v *version) bool { return !r.droppedThroughout(addressOf(v.Node), w) })
}

// mayAnswer returns the nodes that the probe may have taken for alive when it took this write's node for
// off. The brake counts them as up. It returns none if the node's own machine answered.
func (r *record) mayAnswer(w checkedWrite) (nodes []string) {
	recently := window{from: w.received().Add(-probeMargin - liveReadMaxAge), to: w.received()}
	if !w.saw(func(v view) bool { return len(r.droppedIn(v.address, recently)) > 0 }) {
		return nil
	}
	for name, versions := range r.nodes {
		hasAddress := slices.ContainsFunc(versions.during(recently), func(v *version) bool { return addressOf(v.Node) != "" })
		if hasAddress && !r.unansweredThroughout(name, recently) {
			nodes = append(nodes, name)
		}
	}
	return nodes
}

// countTemptations counts the times that a node might have been taken for silent, and must not be.
func (f *findings) countTemptations(name string) {
	leases := f.leases[name]
	for i := 1; i < len(leases); i++ {
		overdue := leases[i-1].latest.Add(promised.silentAfter + cluster.ShortTimers.LeaseRenewal)
		now := window{from: overdue, to: overdue}
		switch {
		case !overdue.Before(leases[i].earliest):
		case f.renewalOutOfReach(name, overdue) != nil:
			f.done[overdueOutOfReach]++
		case slices.ContainsFunc(f.views(name, now), func(v view) bool { return v.address != "" && !f.droppedThroughout(v.address, now) }):
			f.done[overdueAnswering]++
		}
	}
	for _, o := range f.Dropped[addressOf(f.nodes[name][0].Node)] {
		if o.To.Sub(o.From) < promised.unansweredAfter-probeMargin {
			f.done[shortOutages]++
		}
	}
}
