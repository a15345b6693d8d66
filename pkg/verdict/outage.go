package verdict

import "time"

// outagePause is how long no pod is touched once the nodes can be read again.
const outagePause = 5 * time.Second

// AfterOutage postpones an action that falls just after an outage of the API
// server, unless the node is fenced. outageEnded is zero if there has been none.
//
// After an outage Kubernetes marks the nodes down one by one, with times from
// during the outage. The first would look long down before the brake could count the rest.
func AfterOutage(v Verdict, node Node, outageEnded, now time.Time) Verdict {
	const detail = "the API server has only just come back"
	pausedUntil := outageEnded.Add(outagePause)
	switch {
	case v.Action == Leave || node.Fenced() || !now.Before(pausedUntil):
		return v
	case v.Action == Evict:
		return leave(WaitingToEvict, detail, pausedUntil)
	}
	return leave(WaitingToRemove, detail, pausedUntil)
}
