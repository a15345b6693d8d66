package main

import (
	"fmt"
	"time"
)

// The documented ages that a check may have when its request is sent.
const (
	liveReadMaxAge = time.Second
	brakeMaxAge    = 5 * time.Second
	bindingMaxAge  = time.Second
)

// roundTrip returns the longest that a kubelet's renewal took, from being sent to reaching the soak's
// watch, of those that were on their way in a window. The record does not have when a program sent a
// request or got an answer. This is the nearest thing, as a renewal says when it was sent.
func (r *record) roundTrip(w window) (longest time.Duration) {
	for _, v := range r.renewals.during(window{from: w.from, to: w.to.Add(time.Minute), asHeard: true}) {
		if sent := v.Lease.Spec.RenewTime.Time; sent.Before(w.to) && v.Heard.After(w.from) {
			longest = max(longest, v.Heard.Sub(sent))
		}
	}
	return longest
}

// windows returns when a program may have made a check that may be maxAge old when its
// request is sent: first as promised, and then if it was delayed as much as the kubelets were.
func (r *record) windows(request *request, maxAge time.Duration) []window {
	w := window{from: request.received().Add(-maxAge), to: request.received()}
	return []window{w, {from: w.from.Add(-r.roundTrip(w)), to: w.to, excuse: delayed}}
}

// describeDelay takes the result of windows.
func describeDelay(windows []window) string {
	return fmt.Sprintf(", while renewals took up to %v", windows[0].from.Sub(windows[1].from).Round(time.Millisecond))
}
