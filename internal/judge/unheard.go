package judge

import (
	"context"
	"iter"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// recountInterval is how often a brake is counted again while nodes are yet to be heard from.
	recountInterval = 250 * time.Millisecond
	// longestOutage is how far back an outage that has ended before a Planner started is taken to reach.
	longestOutage = 5 * time.Minute
)

// unheardCounter adds to a brake the nodes that have been lost together with one node. A nil one adds none.
//
// Each count goes through all nodes, and a mass failure needs thousands at once. So the
// nodes that have missed their renewal within the same moment share one, for a moment.
type unheardCounter struct {
	renewals func(nodes []string) iter.Seq[verdict.Renewal]

	mu        sync.Mutex
	countedAt time.Time
	counts    map[unheardKey]int
}

type unheardKey struct {
	profile *Profile
	missed  time.Time
}

// brake returns a profile's brake for one node.
func (c *unheardCounter) brake(status ProfileStatus, node verdict.Node, now time.Time) verdict.Brake {
	b, missed := status.Brake, node.MissedRenewal()
	if c == nil || missed.IsZero() || b.Engaged() || node.Fenced() {
		return b
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.countedAt).Abs() >= recountInterval {
		c.countedAt, c.counts = now, map[unheardKey]int{}
	}
	k := unheardKey{status.Profile, missed.Add(recountInterval).Truncate(recountInterval).UTC()} // A later time counts more nodes.
	if _, counted := c.counts[k]; !counted {
		c.counts[k] = status.Profile.Rules.CountUnheard(b, k.missed, c.renewals(status.up), now).Unheard
	}
	b.Down, b.Unheard = b.Down+c.counts[k], c.counts[k]
	return b
}

// afterOutage takes all nodes to have just returned, since a Planner that starts now has not seen them go.
func afterOutage(renewals func([]string) iter.Seq[verdict.Renewal], started time.Time) func([]string) iter.Seq[verdict.Renewal] {
	return func(nodes []string) iter.Seq[verdict.Renewal] {
		return func(yield func(verdict.Renewal) bool) {
			for r := range renewals(nodes) {
				if r.GapUntil.IsZero() {
					r.GapFrom, r.GapUntil = started.Add(-longestOutage), started
				}
				if !yield(r) {
					return
				}
			}
		}
	}
}

// listRenewals is for a reader who does not watch the Leases. It returns nil if they cannot be listed.
func listRenewals(ctx context.Context, live Live, now time.Time) *unheardCounter {
	list, err := apicall.List(ctx, live.Caller, live.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	leases := map[string]*coordinationv1.Lease{}
	for _, lease := range pointers(list.Items) {
		leases[lease.Name] = lease
	}
	return &unheardCounter{renewals: func(nodes []string) iter.Seq[verdict.Renewal] {
		return func(yield func(verdict.Renewal) bool) {
			for _, node := range nodes {
				if lease := leases[node]; lease != nil && !yield(verdict.Renewal{}.Renewed(lease, now)) {
					return
				}
			}
		}
	}}
}
