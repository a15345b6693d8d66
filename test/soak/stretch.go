package main

import "time"

// stretch is a time for which something lasted.
type stretch struct{ From, To time.Time }

func (s stretch) String() string { return "from " + clock(s.From) + " to " + clock(s.To) }

// overlap returns how much of the stretch lies between two times.
func (s stretch) overlap(from, to time.Time) time.Duration {
	return max(0, min(s.To.Sub(s.From), s.To.Sub(from), to.Sub(s.From), to.Sub(from)))
}
