package plan

import (
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// ErrStale means that the cluster no longer is as it was planned. It is no failure.
var ErrStale = errors.New("the plan is out of date")

// Counting the brake means listing every node, so a count is used for longer than a
// node's own check. With no watch to show changes, it is renewed as often as a
// tenth of the time allows.
const (
	brakeMinAge = time.Second
	brakeMaxAge = 5 * time.Second
)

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
	removes := pod.DeletionTimestamp != nil || verdict.EvictionRemoves(pod)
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

	var brake verdict.Brake // It does not apply to a fenced node.
	if !c.view.State.Fenced() {
		if brake, err = planner.currentBrake(profile); err != nil {
			return v, 0, err
		}
	}
	r, err := c.node()
	if err != nil {
		return v, 0, err
	}
	state, s := profile.Rules.Node(r.node, r.lease, r.began), planner.snapshot.Load()
	if s == nil || c.view.State.Fenced() && !state.Fenced() || c.view.State.FencedByHand() != state.FencedByHand() {
		return v, 0, ErrStale
	}
	now := planner.Clock.Now()
	return verdict.AfterOutage(profile.Rules.Pod(facts, state, brake, now), state, s.outageEnded, now), r.validUntil.Sub(now), nil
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

// currentBrake is engaged if either the latest snapshot or a recent list of the nodes says so.
func (p *Planner) currentBrake(profile *Profile) (verdict.Brake, error) {
	s, i := p.snapshot.Load(), slices.Index(p.Profiles, profile)
	if s == nil {
		return verdict.Brake{}, ErrStale
	}
	if s.Profiles[i].Brake.Engaged() || p.Clock.Since(s.listedAt) < p.brakeLifetime(0) {
		return s.Profiles[i].Brake, nil
	}
	live, err := p.liveBrakes.get(p, 0, func() ([]ProfileStatus, time.Time, error) {
		began := p.Clock.Now()
		all, err := p.readBrakes()
		return all, p.Clock.Now().Add(p.brakeLifetime(p.Clock.Since(began))), err
	})
	if err != nil {
		return verdict.Brake{}, err
	}
	return live[i].Brake, nil
}

func (p *Planner) brakeLifetime(countTook time.Duration) time.Duration {
	if p.Watch {
		return brakeMaxAge
	}
	return min(max(10*countTook, brakeMinAge), brakeMaxAge)
}

// readBrakes reads the Leases of fenced nodes only if a brake would be engaged without them.
func (p *Planner) readBrakes() ([]ProfileStatus, error) {
	ctx, now := apicall.WithPriority(p.ctx, apicall.Urgent), p.Clock.Now()
	nodes, err := p.Live.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	all, _ := p.countBrakes(nodes.Items, now, func(string) (*coordinationv1.Lease, error) { return nil, ErrPending })
	if slices.ContainsFunc(all, func(status ProfileStatus) bool { return status.Brake.Engaged() }) {
		var leases recentByKey[*coordinationv1.Lease]
		all, _ = p.countBrakes(nodes.Items, now, func(node string) (*coordinationv1.Lease, error) {
			return leases.of(key{Name: node}).getFor(p, 0, brakeMaxAge, func() (*coordinationv1.Lease, error) { return p.Live.Lease(ctx, node) })
		})
	}
	return all, nil
}
