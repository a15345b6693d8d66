package notreadynodes

import (
	"context"
	"errors"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// nodeMaxAge is how long one live read of a node and its Lease is relied on.
	nodeMaxAge = time.Second
	// brakeMaxAge is longer, as reading the brake means reading every node.
	brakeMaxAge = 5 * time.Second
)

// errOvertaken means that the verdict no longer holds, or the pod is gone. It is no failure.
var errOvertaken = errors.New("overtaken by events")

// recheck reads a node and its Lease again, live, for all who work on that node.
type recheck struct {
	*plugin
	surveyed *plan.Node

	mu     sync.Mutex
	readAt time.Time
	state  verdict.Node
	err    error // Once set, it stops the rest of the work.
}

// verdict decides again, on a read of the node that began after notBefore.
func (r *recheck) verdict(ctx context.Context, facts verdict.Facts, notBefore time.Time) (verdict.Verdict, error) {
	brake, err := r.brake.get(ctx, r.surveyor)
	if err != nil {
		return verdict.Verdict{}, err
	}
	state, err := r.node(ctx, notBefore)
	if err != nil {
		return verdict.Verdict{}, err
	}
	if !r.surveyor.Covers(facts) {
		return verdict.Verdict{}, errOvertaken
	}
	return r.rules.Pod(facts, state, brake, r.clock.Now()), nil
}

// confirm returns errOvertaken unless the verdict is still to take that action.
func (r *recheck) confirm(ctx context.Context, action verdict.Action, facts verdict.Facts, notBefore time.Time) (verdict.Verdict, error) {
	v, err := r.verdict(ctx, facts, notBefore)
	if err == nil && v.Action != action {
		return v, errOvertaken
	}
	return v, err
}

func (r *recheck) node(ctx context.Context, notBefore time.Time) (verdict.Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.clock.Now()
	if r.err != nil || r.readAt.After(notBefore) && now.Sub(r.readAt) < nodeMaxAge {
		return r.state, r.err
	}
	var node *corev1.Node
	var lease *coordinationv1.Lease
	if node, lease, r.err = r.read(ctx); r.err != nil {
		return r.state, r.err
	}
	r.state, r.readAt = r.rules.Node(node, lease, now), now
	if r.surveyed.State.Fenced() && !r.state.Fenced() {
		r.err = errOvertaken // The brake was counted without this node.
	}
	return r.state, r.err
}

func (r *recheck) read(ctx context.Context) (*corev1.Node, *coordinationv1.Lease, error) {
	node, err := r.live.Node(ctx, r.surveyed.Object.Name)
	if err != nil {
		return nil, nil, err
	}
	if node == nil || node.UID != r.surveyed.Object.UID || !r.surveyor.Scope.Nodes.Match(node.Labels) {
		return nil, nil, errOvertaken
	}
	lease, err := r.live.Lease(ctx, node.Name)
	return node, lease, err
}

// recentBrake lets a brake that engages during a long pass stop the rest of it.
type recentBrake struct {
	mu     sync.Mutex
	brake  verdict.Brake
	err    error
	readAt time.Time
}

func (b *recentBrake) set(brake verdict.Brake, readAt time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if readAt.After(b.readAt) {
		b.brake, b.err, b.readAt = brake, nil, readAt
	}
}

func (b *recentBrake) get(ctx context.Context, surveyor *plan.Surveyor) (verdict.Brake, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if surveyor.Clock.Since(b.readAt) > brakeMaxAge {
		b.brake, b.err = surveyor.Brake(ctx)
		b.readAt = surveyor.Clock.Now()
	}
	return b.brake, b.err
}
