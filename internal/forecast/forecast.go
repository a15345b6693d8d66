// Package forecast runs the judge forward through time, for a dry run, status and simulate.
// It adds what a real run finds out by trying: budgets, the policy's limits, and what follows an eviction.
package forecast

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Forecast is the plan for a whole cluster.
type Forecast struct {
	Profiles []judge.ProfileStatus
	// Nodes are by name.
	Nodes []*judge.Node
	// AllNodes are all nodes of the cluster.
	AllNodes []*corev1.Node
	// NeedFence has the pods that will stay until their node is fenced.
	NeedFence map[*corev1.Pod]bool
	// NextChange is when time alone may next change the forecast, or zero.
	NextChange time.Time
}

// Once reads what it needs, and makes a forecast. It fails only if the nodes cannot
// be listed: other failures are in the forecast, with what they affect.
func Once(ctx context.Context, options judge.Options, limits judge.Limits) (*Forecast, error) {
	options.Watch = false
	return Await(ctx, judge.NewPlanner(ctx, options), limits)
}

// Await is like Make, but waits for the reads that are under way.
func Await(ctx context.Context, planner *judge.Planner, limits judge.Limits) (*Forecast, error) {
	for {
		f, err := Make(planner, limits)
		if ctx.Err() != nil || !errors.Is(err, cluster.ErrPending) {
			return f, cmp.Or(context.Cause(ctx), err)
		}
		planner.Cache.Wait()
	}
}

// Make makes a forecast from the planner's cache, or returns cluster.ErrPending.
func Make(planner *judge.Planner, limits judge.Limits) (*Forecast, error) {
	s, err := planner.Snapshot()
	if err != nil {
		return nil, err
	}
	f := &Forecast{Profiles: s.Profiles, AllNodes: s.AllNodes, NeedFence: map[*corev1.Pod]bool{}, NextChange: s.NextChange}
	pending := s.BrakePending
	evictions := evictionsOfOnePass{allowance: limits.NewAllowance(), disruptions: map[types.UID]int{}}
	for _, object := range s.Nodes {
		reader := planner.Cache.Reader(object.Name, apicall.PriorityShared)
		node := s.Judge(reader, object, reader.Now(), judge.ForForecast)
		for i := range node.Pods {
			pod := &node.Pods[i]
			f.NeedFence[pod.Pod] = pod.NeedsFence(reader)
			if pod.Verdict.Action == verdict.Evict && !pod.State.FencedByHand() {
				evictions.try(reader, &pod.Judgement)
			}
			pending = pending || errors.Is(pod.Err, cluster.ErrPending)
		}
		f.Nodes, pending = append(f.Nodes, node), pending || node.Pending
		f.NextChange = times.MinAfter(node.Time, f.NextChange, node.NextChange)
	}
	if pending {
		return nil, cluster.ErrPending
	}
	return f, nil
}

// Node returns one of the forecast's Nodes, or nil.
func (f *Forecast) Node(name string) *judge.Node {
	i, found := slices.BinarySearchFunc(f.Nodes, name, func(node *judge.Node, name string) int { return cmp.Compare(node.Object.Name, name) })
	if !found {
		return nil
	}
	return f.Nodes[i]
}

// Errors returns each failed lookup once.
func (f *Forecast) Errors() []error {
	var errs []error
	for _, node := range f.Nodes {
		errs = append(errs, node.Err())
		for i := range node.Pods {
			for j := range node.Pods[i].Judgements {
				errs = append(errs, j.Err)
			}
		}
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	slices.SortFunc(errs, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return slices.CompactFunc(errs, func(a, b error) bool { return a.Error() == b.Error() })
}

// evictionsOfOnePass uses up budgets and limits as the evictions of one pass would.
type evictionsOfOnePass struct {
	allowance *judge.Allowance
	// disruptions counts the evictions that each budget has allowed.
	disruptions map[types.UID]int
}

// try changes the verdict on a pod whose eviction would be refused.
func (e evictionsOfOnePass) try(reader cluster.CachedReader, j *judge.Judgement) {
	all, err := reader.Budgets(j.Pod.Namespace)
	if err != nil {
		j.Fail(err)
		return
	}
	budgets := judge.Budgets(all).Covering(j.Pod)
	applies := budgets.Apply(j.Pod)
	if applies && e.disruptions[budgets[0].UID] >= budgets.Room(j.Pod) {
		j.Verdict = budgets.Refusal()
		return
	}
	limit, reached := judge.LimitReached(e.allowance.Take(j.Pod))
	if reached {
		j.Verdict = limit
	} else if applies {
		e.disruptions[budgets[0].UID]++
	}
}
