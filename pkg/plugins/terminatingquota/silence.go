package terminatingquota

import (
	"slices"
	"time"
)

// silence tracks when each node's Lease was last seen to change, by this
// process's clock. A Lease that is seen for the first time counts as renewed
// then, so a restart makes no node silent.
type silence struct {
	after time.Duration
	nodes map[string]*hearing
}

type hearing struct {
	// renewed is by the node's own clock, and only ever compared for equality.
	renewed time.Time
	at      time.Time
	// slack is added for a kubelet that is set to renew less often than usual.
	slack  time.Duration
	silent bool
}

// hear records a Lease, and reports whether that ends a silence.
func (s *silence) hear(node string, renewed time.Time, duration time.Duration, now time.Time) (ended bool) {
	const usualDuration = 40 * time.Second
	slack := max(0, duration-usualDuration) / 4 // A kubelet renews four times in its Lease's duration.
	h := s.nodes[node]
	switch {
	case h == nil:
		s.nodes[node] = &hearing{renewed: renewed, at: now, slack: slack}
	case !h.renewed.Equal(renewed):
		ended = h.silent
		*h = hearing{renewed: renewed, at: now, slack: slack}
	}
	return ended
}

// suspects returns the nodes that are up and newly overdue, and when the next
// may be. If most would then be silent, the fault is likelier in the view of
// them, and it reports doubt.
func (s *silence) suspects(now time.Time, isUp func(node string) bool) (nodes []string, next time.Time, doubt bool) {
	next = now.Add(s.after)
	var up, quiet int
	for node, h := range s.nodes {
		if !isUp(node) {
			continue
		}
		up++
		if due := h.at.Add(s.after + h.slack); now.Before(due) {
			if due.Before(next) {
				next = due
			}
			continue
		}
		if quiet++; !h.silent {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes, next, quiet > 1 && 2*quiet > up
}

// confirm takes a live read of a suspect's Lease. It reports whether the node is
// now silent, or else whether the read shows the watch to be behind.
func (s *silence) confirm(node string, renewed, now time.Time) (silent, behind bool) {
	h := s.nodes[node]
	if h == nil || now.Before(h.at.Add(s.after+h.slack)) {
		return false, false
	}
	h.silent = h.renewed.Equal(renewed)
	return h.silent, !h.silent
}

// restart gives every node the benefit of the doubt, and returns those that were silent.
func (s *silence) restart(now time.Time) (ended []string) {
	for node, h := range s.nodes {
		if h.silent {
			ended = append(ended, node)
		}
		h.at, h.silent = now, false
	}
	return ended
}
