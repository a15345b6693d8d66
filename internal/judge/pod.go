package judge

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Depth says how far ahead objects are looked up for a pod. It changes a verdict only if such a lookup fails.
type Depth int

const (
	// ForWrite looks up only what the pod's present verdict depends on.
	ForWrite Depth = iota
	// ForPlan also looks up what the removal depends on once the eviction is due, so that none is begun that cannot be finished.
	ForPlan
	// ForForecast looks up what any later verdict may depend on, and what a fence overrides.
	ForForecast
)

// Pod is a pod with the judgement that takes effect first. Its View is nil if no profile covers it.
type Pod struct {
	Judgement
	// Others are the judgements of the other profiles that cover the pod.
	Others []Judgement
}

// Judgement is one profile's verdict on a pod, with the facts behind it.
type Judgement struct {
	*View
	verdict.Facts
	Verdict verdict.Verdict
	// Err is the failure of a lookup, or cluster.ErrPending.
	Err error
	// Incomplete is set if a lookup has failed that the verdict does not depend on.
	Incomplete bool
	// nodeSkipped is set if all pods of the node are left, so that nothing was looked up.
	nodeSkipped bool
}

// JudgePod returns one profile's verdict on a pod of the node. A pod whose namespace
// cannot be read counts as in scope, and gets the error.
func (n *Node) JudgePod(reader cluster.Reader, v *View, pod *corev1.Pod, depth Depth) (j Judgement, inScope bool) {
	j.View = v
	// Under the brake there may be very many pods, and no lookup would change their verdict.
	_, j.nodeSkipped = verdict.Untouchable(v.State, v.Brake)
	aboutRemoval := pod.DeletionTimestamp != nil || verdict.EvictionRemoves(pod) || v.onlyRemovable()
	lookUp := !j.nodeSkipped && n.Err() == nil && (aboutRemoval || depth > ForWrite)

	var err error
	j.Facts, inScope, err = v.Profile.scopeFacts(reader, pod, lookUp)
	if !inScope {
		return j, false
	}
	if err = cmp.Or(n.Err(), err); err != nil {
		j.Fail(err)
		return j, true
	}
	j.Evictable = !j.nodeSkipped && pod.DeletionTimestamp == nil && v.Profile.evictable(pod)
	j.Verdict = n.verdict(v, j.Facts)

	// Only a pod that may be evicted by now can be kept by what else is known about it.
	notEvictedYet := j.Verdict.Reason.Group() == verdict.GroupAwaitingEviction || j.Verdict.Reason.Group() == verdict.GroupNeverEvicted
	needed := v.Profile.RulesFor(pod).NeedsLookups(j.Facts, v.State) && (!notEvictedYet || v.onlyRemovable() || depth == ForForecast)
	overridden := v.State.Fenced() && depth == ForForecast
	if !lookUp || !needed && !overridden {
		return j, true
	}
	added, err := v.Profile.addLookups(reader, &j.Facts)
	if err != nil && (needed || errors.Is(err, cluster.ErrPending)) {
		j.Fail(err)
		return j, true
	}
	j.Incomplete = err != nil
	if added {
		j.Verdict = n.verdict(v, j.Facts)
	}
	return j, true
}

// Rejudge returns the verdict on another version of a pod, from the facts that were looked
// up for it. The node may be one that At has returned.
func (n *Node) Rejudge(j *Judgement, pod *corev1.Pod) verdict.Verdict {
	if j.Err != nil || j.nodeSkipped {
		return j.Verdict // What a verdict needs has not been looked up.
	}
	facts := j.Facts
	facts.Pod = pod
	return n.verdict(n.ViewOf(j.Profile), facts)
}

// Fail makes the verdict that of a pod whose lookup has failed.
func (j *Judgement) Fail(err error) {
	j.Err, j.Verdict = err, verdict.Verdict{Action: verdict.Leave, Reason: verdict.LookupFailed, Detail: text.Clean(err.Error())}
}

// scopeFacts looks up a pod's namespace, if that is asked for or the scope depends on it.
func (p *Profile) scopeFacts(reader cluster.Reader, pod *corev1.Pod, withNamespace bool) (facts verdict.Facts, inScope bool, err error) {
	facts.Pod = pod
	if !p.Scope.mayCover(pod) {
		return facts, false, nil
	}
	if withNamespace || len(p.Scope.NamespaceLabels) > 0 || p.Scope.Workloads.DependOnNamespace(pod) {
		facts.Namespace, err = reader.Namespace(pod.Namespace)
	}
	return facts, err != nil || p.Scope.Covers(pod, facts.Namespace), err
}

// addLookups looks up what tells whether a pod is exclusive, and reports whether there was any such thing.
// It goes on after a failure, so that the reader can begin all its reads at once.
func (p *Profile) addLookups(reader cluster.Reader, facts *verdict.Facts) (added bool, err error) {
	namespace := facts.Pod.Namespace
	job, claims := p.RulesFor(facts.Pod).Lookups(facts.Pod)
	if p.namedWorker(facts.Pod) != nil {
		job = "" // It may run twice, whatever its Job says.
	}
	resourceClaims := verdict.ResourceClaimsOf(facts.Pod)

	var jobErr, claimsErr, resourceClaimsErr, slicesErr error
	if job != "" {
		facts.Job, jobErr = reader.Job(namespace, job)
	}
	if facts.Job != nil && verdict.CronJobOf(facts.Job) != "" {
		facts.CronJob, jobErr = reader.CronJob(namespace, verdict.CronJobOf(facts.Job))
	}
	if len(claims) > 0 {
		facts.Claims, claimsErr = lookUpAll(reader.Claim, namespace, claims)
	}
	if len(resourceClaims) > 0 {
		facts.ResourceClaims, resourceClaimsErr = lookUpAll(reader.ResourceClaim, namespace, resourceClaims)
		facts.ResourceSlices, slicesErr = reader.ResourceSlices()
	}
	return job != "" || len(claims)+len(resourceClaims) > 0, cmp.Or(jobErr, claimsErr, resourceClaimsErr, slicesErr)
}

func lookUpAll[T any](lookUp func(namespace, name string) (*T, error), namespace string, names []string) (found []*T, err error) {
	for _, name := range names {
		object, lookupErr := lookUp(namespace, name)
		err = cmp.Or(err, lookupErr)
		if object != nil {
			found = append(found, object)
		}
	}
	return found, err
}

func (p *Pod) add(j Judgement) {
	if p.View == nil {
		p.Judgement = j
		return
	}
	if j.Verdict.Before(p.Verdict) {
		j, p.Judgement = p.Judgement, j
	}
	p.Others = append(p.Others, j)
}

// Judgements yields the judgement of every profile that covers the pod.
func (p *Pod) Judgements(yield func(*Judgement) bool) {
	more := p.View != nil && yield(&p.Judgement)
	for i := 0; more && i < len(p.Others); i++ {
		more = yield(&p.Others[i])
	}
}

// NeedsFence reports whether a pod will stay until its node is fenced, even if it has not been
// evicted yet. If it cannot look up what that takes, it says no: such a failure is reported
// once the pod's verdict depends on it. Without a reader it goes by the verdicts alone.
func (p *Pod) NeedsFence(reader cluster.Reader) (needs bool) {
	for j := range p.Judgements {
		exclusive := j.Verdict.Reason == verdict.Exclusive || reader != nil && j.willBeExclusive(reader)
		if !exclusive && j.Verdict.Reason.Group() != verdict.GroupProtected {
			return false
		}
		needs = needs || exclusive
	}
	return needs
}

func (j *Judgement) willBeExclusive(reader cluster.Reader) bool {
	if j.Err != nil || j.nodeSkipped || !j.State.Down() || j.Pod.DeletionTimestamp != nil || verdict.BelongsToNode(j.Pod) || j.Verdict.Reason == verdict.ToleratesTaint {
		return false
	}
	rules, facts := j.Profile.RulesFor(j.Pod), j.Facts
	if rules.NeedsLookups(facts, j.State) {
		if _, err := j.Profile.addLookups(reader, &facts); err != nil {
			return false
		}
	}
	reason, _ := rules.Protection(facts, j.State)
	return reason == verdict.Exclusive
}
