package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// errStale means that the cluster is not as it was planned. It is no failure.
var errStale = errors.New("the plan is out of date")

// Counting the brake means listing every node, so a count is used for longer than a
// node's own check. With no watch to show changes, it is renewed as often as a
// tenth of the time allows.
const (
	brakeMinAge = time.Second
	brakeMaxAge = 5 * time.Second
)

// write makes a write whose every attempt follows a live check. The check asks the judge
// again, on w.live, and returns errStale if the write is not called for any more.
// It is called several times for each attempt, and only its last result counts.
func (w *worker) write(ctx context.Context, check func() error, call func(context.Context) error) error {
	caller := w.Plan.API.Caller
	if w.timedOutBefore {
		caller.WriteTimeout = apicall.LongWriteTimeout
	}
	return caller.GuardedWrite(ctx, func() (time.Duration, error) {
		var denied error
		validFor, err := w.live.Confirm(func() { denied = check() })
		return validFor, cmp.Or(err, denied)
	}, func(ctx context.Context) error {
		err := w.live.Write(func() error { return call(ctx) })
		w.unanswered = apicall.Unanswered(err)
		return err
	})
}

// checkPod returns the profile's verdict on that version of the task's pod.
func (w *worker) checkPod(pod *corev1.Pod) (verdict.Verdict, error) {
	// The brake does not apply to a fenced node.
	planned := w.view.State
	node, err := w.checkNode(!planned.Fenced())
	if err != nil {
		return verdict.Verdict{}, err
	}
	view := node.ViewOf(w.profile)
	if view == nil || node.AwaitsSilentTaint() || planned.Fenced() && !view.State.Fenced() || planned.FencedByHand() != view.State.FencedByHand() {
		return verdict.Verdict{}, errStale
	}
	j, inScope := node.JudgePod(w.live, view, pod, judge.ForWrite)
	if !inScope {
		return verdict.Verdict{}, errStale
	}
	return j.Verdict, j.Err
}

// checkNode returns the state of the task's node. If the write depends on a brake, that
// is engaged if either the latest snapshot or a recent list of the nodes says so.
func (w *worker) checkNode(needsBrake bool) (*judge.Node, error) {
	s := w.planner.Latest()
	if s == nil {
		return nil, errStale
	}
	if needsBrake {
		// Without a count, this is not the last call of the check.
		if brakes, err := w.liveBrakes.Get(w.live, w.countBrakes); err == nil {
			s = s.WithBrakes(brakes)
		}
	}
	object, readAt := w.live.Node()
	if object == nil || object == w.node {
		object = cmp.Or(s.StandIn(w.node.Name), object)
	}
	if object == nil || object.UID != w.node.UID {
		return nil, errStale
	}
	return s.JudgeNode(w.live, object, readAt), nil
}

// countBrakes returns each profile's brake by a recent list of the nodes, and when that count expires.
func (c *controller) countBrakes() ([]judge.ProfileStatus, time.Time, error) {
	if s := c.planner.Latest(); s != nil && c.now().Sub(s.ListedAt) < c.brakeLifetime(0)/2 {
		return s.Profiles, s.ListedAt.Add(c.brakeLifetime(0)), nil
	}
	ctx, began := apicall.WithPriority(c.ctx, apicall.PriorityLiveCheck), c.now()
	nodes, err := c.Plan.API.Nodes(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	// The Leases of fenced nodes are read only if a brake would be engaged without them.
	brakes, _ := judge.CountBrakes(c.Plan.Profiles, nodes.Items, func(string) (*coordinationv1.Lease, error) { return nil, cluster.ErrPending }, began)
	if slices.ContainsFunc(brakes, func(status judge.ProfileStatus) bool { return status.Brake.Engaged() }) {
		leases := cluster.NewCache(ctx, cluster.CacheOptions{API: c.Plan.API, Clock: c.Plan.Clock})
		leaseOf := leases.Reader(judge.ClusterKey, apicall.PriorityLiveCheck).Lease
		judge.CountBrakes(c.Plan.Profiles, nodes.Items, leaseOf, began)
		leases.Wait()
		brakes, _ = judge.CountBrakes(c.Plan.Profiles, nodes.Items, leaseOf, began)
	}
	return brakes, c.now().Add(c.brakeLifetime(c.now().Sub(began))), nil
}

func (c *controller) brakeLifetime(countTook time.Duration) time.Duration {
	if c.longRunning() {
		return brakeMaxAge
	}
	return min(max(10*countTook, brakeMinAge), brakeMaxAge)
}
