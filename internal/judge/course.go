package judge

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Course is what will become of a pod if nobody steps in.
type Course struct {
	// Eviction is zero for a pod that is terminating already.
	Eviction, Removal Step
	// ByKubernetes is set if it is Kubernetes that evicts the pod.
	ByKubernetes bool
}

// Step is an eviction or a removal.
type Step struct {
	// At is zero if the step never comes.
	At time.Time
	// Wait is the last verdict that keeps the pod before the step, and Profile is whose that is.
	// Both are empty if there is no wait, or no profile covers the pod.
	Wait    verdict.Verdict
	Profile *Profile
}

// phase is how a node looks from some time on.
type phase struct {
	from    time.Time
	node    *corev1.Node
	lease   *coordinationv1.Lease
	silence *verdict.Silence
}

// refusal is what stops Lifeboat's eviction of a pod. The zero value stops nothing.
type refusal struct {
	verdict.Verdict
	// whileReady is set if it ends when the node is marked down.
	whileReady bool
}

// Course follows the verdicts on one of the node's pods through time, while the node stays as it is.
// The plan must be part of a Forecast. foreseen is from Budgets.Foresee.
func (n *Node) Course(pod *Pod, foreseen verdict.Verdict) Course {
	refused := refusal{Verdict: foreseen}
	if reason := pod.Verdict.Reason; reason == verdict.EvictionBlocked || reason == verdict.EvictionLimit {
		refused.Verdict = pod.Verdict
	}
	return pod.course([]phase{{from: n.Time, node: n.Object, lease: n.Lease, silence: verdict.ShownSilence(n.Object, n.Lease, n.Time)}}, refused, 0)
}

// Foresee returns the refusal that a pod's eviction will meet when it is due, if its
// namespace's budgets stay as they are. It is the zero value if there is none.
func (b Budgets) Foresee(pod *Pod) verdict.Verdict {
	// A pod that is still Ready will turn unready, and its budget may then let it go.
	if pod.Verdict.Reason.Group() != verdict.GroupAwaitingEviction || podutil.IsPodReady(pod.Pod) {
		return verdict.Verdict{}
	}
	if covering := b.covering(pod.Pod); covering.Room(pod.Pod) == 0 {
		return covering.Refusal()
	}
	return verdict.Verdict{}
}

// course has Lifeboat act a lag after a step is due. Kubernetes does not wait for it.
func (p *Pod) course(phases []phase, refused refusal, lag time.Duration) (c Course) {
	pod := p.Pod
	var pass time.Time
	for now := phases[0].from; !now.IsZero(); {
		for len(phases) > 1 && !phases[1].from.After(now) {
			phases = phases[1:]
		}
		v, profile, next := p.judgeAt(pod, phases[0], now)
		if v.Action == verdict.Evict && refused.Reason != "" && (!refused.whileReady || !verdict.IsDown(phases[0].node)) {
			v = refused.Verdict
		}
		step := &c.Removal
		var kubernetes time.Time
		if pod.DeletionTimestamp == nil {
			step, kubernetes = &c.Eviction, KubernetesEviction(pod, phases[0].node)
		}
		switch {
		case v.Reason == verdict.EvictionBlocked && step.Wait.Reason == verdict.WaitingForToleration && kubernetes.Equal(now):
			pass = time.Time{} // Kubernetes evicts as the toleration ends, so the budget has cost no time.
		case v.Action == verdict.Leave:
			step.Wait, step.Profile, pass = v, profile, time.Time{}
		case pass.IsZero():
			pass = now.Add(lag)
		}
		if now.Before(pass) {
			v.Action, next = verdict.Leave, times.MinNonZero(next, pass)
		}
		switch {
		case v.Action == verdict.Remove:
			c.Removal.At = now
			return c
		case v.Action == verdict.Evict || !kubernetes.IsZero() && !kubernetes.After(now):
			if c.Eviction.At, c.ByKubernetes = now, v.Action != verdict.Evict; verdict.EvictionRemoves(pod) {
				c.Removal.At = now
				return c
			}
			pod = evictedAt(pod, now)
		case len(phases) > 1:
			now = times.MinNonZero(times.MinNonZero(next, kubernetes), phases[1].from)
		default:
			now = times.MinNonZero(next, kubernetes)
		}
	}
	return c
}

// judgeAt returns the verdict that takes effect first on a version of the pod, and when time alone may change any.
func (p *Pod) judgeAt(pod *corev1.Pod, ph phase, now time.Time) (first verdict.Verdict, profile *Profile, next time.Time) {
	first.Action = verdict.Leave
	for j := range p.Judgements {
		rules, facts, v := &j.Profile.Rules, j.Facts, j.Verdict
		state := rules.Node(ph.node, ph.lease, now)
		if ph.silence != nil {
			state, next = rules.WithSilence(state, *ph.silence, now), times.MinAfter(now, next, rules.SilentAt(state, *ph.silence))
		}
		// Where the plan has left the whole node, it has not looked up what a verdict needs.
		if facts.Pod = pod; j.Err == nil && !j.skipped {
			v = rules.Pod(facts, state, j.Brake, now)
		}
		if next = times.MinAfter(now, times.MinAfter(now, next, v.At), state.FreshUntil); profile == nil || v.Before(first) {
			first, profile = v, j.Profile
		}
	}
	return first, profile, next
}
