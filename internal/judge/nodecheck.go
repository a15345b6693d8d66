package judge

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
)

const (
	// nodeMaxAge is the oldest that a reading of a node and its Lease may be when a write leaves.
	nodeMaxAge = time.Second
	// sendMargin is the least time that a write is given to leave.
	sendMargin = 200 * time.Millisecond
	// slowRead is how long reading a node and its Lease may take before it counts as slow.
	slowRead = nodeMaxAge / 2
)

// nodeReading is a node and its Lease, read live.
type nodeReading struct {
	node  *corev1.Node
	lease *coordinationv1.Lease
	// began is before either read, so that a slow read cannot make the Lease look stale.
	began      time.Time
	validUntil time.Time
}

// currentNode returns a reading that began after a given one, and leaves a write time to be sent.
func (b *Batch) currentNode(after uint64) (nodeReading, error) {
	clock := b.planner.Clock
	// A write that needs a newer reading first gives the batch's other writes time to need it too.
	if last := b.node.last.Load(); last != nil && last.number <= after {
		gather := min(time.Duration(len(b.pods)-1)*15*time.Millisecond, 300*time.Millisecond)
		apicall.Sleep(b.ctx, gather-clock.Since(last.value.began))
	}
	return b.node.get(b.planner, after, func() (nodeReading, time.Time, error) {
		const attempts = 6
		for range attempts {
			r, err := b.readNode()
			if expires := r.validUntil.Add(-sendMargin); err != nil || clock.Now().Before(expires) {
				return r, expires, err
			}
		}
		return nodeReading{}, time.Time{}, fmt.Errorf("reading node %s and its Lease: the API server is too slow for a check that is under a second old", b.planned.Name)
	})
}

// readNode counts a reading's age from when its first request left. A late answer
// may be out of date, so the first slow reading is not valid at all. While the API
// server stays slow, both are read side by side and the age counts from the older answer.
func (b *Batch) readNode() (r nodeReading, err error) {
	live, clock, wasSlow := b.planner.Live, b.planner.Clock, b.slow
	if live.Caller, err = live.Caller.Reserve(b.ctx, 2); err != nil {
		return r, err
	}
	var nodeErr, leaseErr error
	var nodeAt, leaseAt time.Time
	getNode := func() { r.node, nodeErr = live.Node(b.ctx, b.planned.Name); nodeAt = clock.Now() }
	getLease := func() { r.lease, leaseErr = live.Lease(b.ctx, b.planned.Name); leaseAt = clock.Now() }

	r.began = clock.Now()
	if wasSlow {
		var reads sync.WaitGroup
		reads.Go(getNode)
		getLease()
		reads.Wait()
	} else if getNode(); nodeErr == nil {
		getLease()
	}
	b.slow = clock.Since(r.began) > slowRead
	switch err = cmp.Or(nodeErr, leaseErr); {
	case err != nil || b.slow && !wasSlow:
		return r, err
	case !b.slow:
		r.validUntil = r.began.Add(nodeMaxAge)
		return r, nil
	// If only one of the two is slow, the other is read again.
	case nodeAt.Sub(r.began) <= slowRead:
		getNode()
	case leaseAt.Sub(r.began) <= slowRead:
		getLease()
	}
	r.validUntil = slices.MinFunc([]time.Time{nodeAt, leaseAt}, time.Time.Compare).Add(nodeMaxAge)
	return r, cmp.Or(nodeErr, leaseErr)
}
