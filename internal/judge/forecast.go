package judge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Forecast is the plan for a whole cluster, for a dry run or the CLI. It adds what
// a real run finds out by trying: budgets, the policy's limits, and what follows an eviction.
type Forecast struct {
	Profiles []ProfileStatus
	// Nodes are by name.
	Nodes []*Node
	// AllNodes are all nodes of the cluster.
	AllNodes []*corev1.Node
	// NextChange is when time alone may next change the forecast, or zero.
	NextChange time.Time
}

// ForecastOnce reads what it needs, and makes a forecast. It fails only if the
// nodes cannot be listed: other failures are in the forecast, with what they affect.
func ForecastOnce(ctx context.Context, options Options, limits Limits) (*Forecast, error) {
	options.Watch = false
	p := NewPlanner(ctx, options)
	if p.TrustSilentTaint && p.shortestSilentAfter() > 0 {
		p.unheard = listRenewals(ctx, p.Live, p.Clock.Now())
	}
	for ; ; p.reading.Wait() {
		if f, err := p.Forecast(limits); ctx.Err() != nil || !errors.Is(err, ErrPending) {
			return f, cmp.Or(context.Cause(ctx), err)
		}
	}
}

// Forecast makes a forecast from the caches, or returns ErrPending.
func (p *Planner) Forecast(limits Limits) (*Forecast, error) {
	s, err := p.Snapshot()
	if err != nil {
		return nil, err
	}
	f, pending := &Forecast{Profiles: s.Profiles, AllNodes: s.AllNodes, NextChange: s.NextChange}, s.BrakePending
	evictions := simulatedEvictions{planner: p, allowance: limits.NewAllowance(), disruptions: map[types.UID]int{}}
	for _, object := range s.Nodes {
		node := p.node(s, object, true)
		for i := range node.Pods {
			pod := &node.Pods[i]
			evictions.try(pod, node.Time)
			pending = pending || errors.Is(pod.Err, ErrPending)
		}
		f.Nodes, pending = append(f.Nodes, node), pending || node.Pending
		f.NextChange = times.MinAfter(node.Time, f.NextChange, node.NextChange)
	}
	if pending {
		return nil, ErrPending
	}
	return f, nil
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

// simulatedEvictions uses up budgets and limits as the evictions of one pass would.
type simulatedEvictions struct {
	planner   *Planner
	allowance *Allowance
	// disruptions counts the evictions that each budget has allowed.
	disruptions map[types.UID]int
}

func (e simulatedEvictions) try(pod *Pod, now time.Time) {
	due := pod.Verdict.Action == verdict.Evict
	if due && !pod.State.FencedByHand() {
		e.evict(&pod.Judgement)
	}
	if pod.Err == nil && (due || pod.Verdict.Reason.Group() == verdict.GroupAwaitingEviction) {
		pod.AfterEviction = ptr.To(pod.afterEviction(now))
	}
}

func (e simulatedEvictions) evict(j *Judgement) {
	budgets, err := e.planner.Budgets(j.Pod)
	applies := budgets.apply(j.Pod)
	switch {
	case err != nil:
		j.fail(err)
	case applies && e.disruptions[budgets[0].UID] >= budgets.Room(j.Pod):
		j.Verdict = budgets.Refusal()
	default:
		if v, reached := LimitReached(e.allowance.Take(j.Pod)); reached {
			j.Verdict = v
		} else if applies {
			e.disruptions[budgets[0].UID]++
		}
	}
}

// afterEviction is the verdict on a pod at the moment that it has been evicted.
func (j *Judgement) afterEviction(now time.Time) verdict.Verdict {
	if j.Verdict.At.After(now) {
		now = j.Verdict.At
	}
	facts := j.Facts
	facts.Pod = evictedAt(j.Pod, now)
	return j.Profile.Rules.Pod(facts, j.State, j.Brake, now)
}

// evictedAt returns a pod as an eviction leaves it.
func evictedAt(pod *corev1.Pod, now time.Time) *corev1.Pod {
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	evicted := *pod
	evicted.DeletionGracePeriodSeconds = &grace
	evicted.DeletionTimestamp = &metav1.Time{Time: now.Add(time.Duration(grace) * time.Second)}
	return &evicted
}
