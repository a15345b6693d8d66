package judge

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// Counting the brake means listing every node, so a count is used for longer than a
// node's own check. With no watch to show changes, it is renewed as often as a
// tenth of the time allows.
const (
	brakeMinAge = time.Second
	brakeMaxAge = 5 * time.Second
)

// currentBrake is engaged if either the latest snapshot or a recent list of the nodes says so.
func (p *Planner) currentBrake(profile *Profile) (ProfileStatus, error) {
	s, i := p.snapshot.Load(), slices.Index(p.Profiles, profile)
	if s == nil {
		return ProfileStatus{}, ErrStale
	}
	if s.Profiles[i].Brake.Engaged() || p.Clock.Since(s.listedAt) < p.brakeLifetime(0) {
		return s.Profiles[i], nil
	}
	live, err := p.liveBrakes.get(p, 0, func() ([]ProfileStatus, time.Time, error) {
		began := p.Clock.Now()
		all, err := p.readBrakes()
		return all, p.Clock.Now().Add(p.brakeLifetime(p.Clock.Since(began))), err
	})
	if err != nil {
		return ProfileStatus{}, err
	}
	return live[i], nil
}

func (p *Planner) brakeLifetime(countTook time.Duration) time.Duration {
	if p.Watch {
		return brakeMaxAge
	}
	return min(max(10*countTook, brakeMinAge), brakeMaxAge)
}

// readBrakes reads the Leases of fenced nodes only if a brake would be engaged without them.
func (p *Planner) readBrakes() ([]ProfileStatus, error) {
	ctx, now := apicall.WithPriority(p.ctx, apicall.PriorityLiveCheck), p.Clock.Now()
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
