package judge

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// ErrStale means that the cluster no longer is as it was planned. It is no failure.
var ErrStale = errors.New("the plan is out of date")

// Check decides again, on live reads, before each of the writes that carry out one
// profile's decision. It is for one goroutine.
type Check struct {
	batch *Batch
	view  *View
	// lastWrite and lastFailure are the values of readCount when the last attempt at
	// a write ended, and when the last one failed.
	lastWrite, lastFailure uint64
}

// Check returns a Check for a decision that was made in that view.
func (b *Batch) Check(view *View) *Check { return &Check{batch: b, view: view} }

// Attempted records the end of an attempt at a write. The next check reads the
// node again, and after a failure all else too.
func (c *Check) Attempted(err error) {
	if c.lastWrite = c.batch.planner.readCount.Load(); err != nil {
		c.lastFailure = c.lastWrite
	}
}

// Pod returns a pod as it is now, or ErrStale if it is gone or another has its name.
func (c *Check) Pod(pod *corev1.Pod) (*corev1.Pod, error) {
	pods, err := c.batch.currentPods(c.lastWrite)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID }); i >= 0 {
		return pods[i], nil
	}
	return nil, ErrStale
}

// Verdict returns the verdict on that version of a pod, and for how long it is valid.
func (c *Check) Verdict(pod *corev1.Pod) (v verdict.Verdict, validFor time.Duration, err error) {
	planner, profile := c.batch.planner, c.view.Profile
	// Only a removal depends on the pod's namespace and the other lookups, apart from the scope.
	// On a silent node, a pod is evicted only if it could be removed.
	removes := pod.DeletionTimestamp != nil || verdict.EvictionRemoves(pod) || c.view.State.Silent
	l := liveLookups{Batch: c.batch, after: c.lastFailure}
	facts, inScope, err := profile.facts(pod, l, removes)
	if !inScope {
		return v, 0, ErrStale
	}
	if err == nil && removes && profile.Rules.NeedsLookups(facts, c.view.State) {
		_, err = profile.addLookups(&facts, l)
	}
	if err != nil {
		return v, 0, err
	}
	facts.Evictable = profile.evictable(pod)

	r, view, err := c.liveView()
	if err != nil {
		return v, 0, err
	}
	state, s := view.State, planner.snapshot.Load()
	if s == nil || c.view.State.Fenced() && !state.Fenced() || c.view.State.FencedByHand() != state.FencedByHand() ||
		state.Silent && !verdict.HasSilentTaint(r.node) {
		return v, 0, ErrStale
	}
	now := planner.Clock.Now()
	return verdict.AfterOutage(profile.Rules.Pod(facts, state, view.Brake, now), state, s.outageEnded, now), r.validUntil.Sub(now), nil
}

// liveView reads the brake, and then the node and its Lease. A Ready node is silent only if it was planned so.
func (c *Check) liveView() (r nodeReading, view View, err error) {
	planner, profile := c.batch.planner, c.view.Profile
	status := ProfileStatus{Profile: profile} // The brake does not apply to a fenced node.
	if !c.view.State.Fenced() {
		if status, err = planner.currentBrake(profile); err != nil {
			return r, view, err
		}
	}
	if r, err = c.node(); err != nil {
		return r, view, err
	}
	view = View{Profile: profile, State: profile.Rules.Node(r.node, r.lease, r.began)}
	if silence := planner.silences.silence(r.node.Name, r.lease); silence != nil && (c.view.State.Silent || view.State.Down()) {
		view.State = profile.Rules.WithSilence(view.State, *silence, planner.Clock.Now())
	}
	view.Brake = planner.unheard.brake(status, view.State, r.began)
	return r, view, nil
}

// SilentTaints is like Taints, for the silent taint.
func (c *Check) SilentTaints() (node *corev1.Node, taints []corev1.Taint, validFor time.Duration, err error) {
	var r nodeReading
	var view View
	adds := c.view.SilentTaint == AddTaint
	if adds {
		r, view, err = c.liveView()
	} else if r, err = c.batch.currentNode(c.lastWrite); err == nil && r.node == nil {
		err = ErrStale
	}
	if err != nil {
		return nil, nil, 0, err
	}
	taints, differ := verdict.SilentTaints(r.node, r.lease, view.FindsSilent(), r.began)
	if !differ || adds != view.FindsSilent() {
		return nil, nil, 0, ErrStale
	}
	return r.node, taints, r.validUntil.Sub(c.batch.planner.Clock.Now()), nil
}

// Taints returns the node as it is now, the taints that it should have instead,
// and for how long that is valid. The Batch must have been made for no pods.
func (c *Check) Taints() (node *corev1.Node, taints []corev1.Taint, validFor time.Duration, err error) {
	var allRemovable bool
	if c.view.Taints == AddTaint {
		pods, err := c.batch.currentPods(c.lastWrite)
		if err == nil {
			allRemovable, err = c.view.Profile.allRemovable(c.view.State, pods, liveLookups{Batch: c.batch, after: c.lastFailure})
		}
		if err != nil {
			return nil, nil, 0, err
		}
	}
	r, err := c.node()
	if err != nil {
		return nil, nil, 0, err
	}
	taints, differ := c.view.Profile.Rules.Taints(r.node, r.lease, allRemovable, r.began)
	// Which pods Kubernetes will delete depends on the node's taints, so they must be as planned.
	if !differ || allRemovable && !sameConditions(r.node, c.batch.planned) {
		return nil, nil, 0, ErrStale
	}
	return r.node, taints, r.validUntil.Sub(c.batch.planner.Clock.Now()), nil
}

// FenceRecord is like Taints, for the node's fence record.
func (c *Check) FenceRecord() (node *corev1.Node, record string, validFor time.Duration, err error) {
	r, err := c.node()
	if err != nil {
		return nil, "", 0, err
	}
	record, differs := c.view.Profile.Rules.FenceRecord(r.node, r.lease, r.began)
	if !differs {
		return nil, "", 0, ErrStale
	}
	return r.node, record, r.validUntil.Sub(c.batch.planner.Clock.Now()), nil
}

func (c *Check) node() (nodeReading, error) {
	r, err := c.batch.currentNode(c.lastWrite)
	if err == nil && (r.node == nil || r.node.UID != c.batch.planned.UID || !c.view.Profile.Scope.Nodes.Match(r.node.Labels)) {
		return r, ErrStale
	}
	return r, err
}
