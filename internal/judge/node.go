package judge

import (
	"cmp"
	"errors"
	"hash/crc32"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Node is the plan for one node, by all profiles together.
type Node struct {
	Object *corev1.Node
	Lease  *coordinationv1.Lease
	Time   time.Time
	// LeaseErr and PodsErr are failures to read those, or ErrPending. Nothing is due then.
	LeaseErr, PodsErr error
	// Silent is set if the node is Ready and silent.
	Silent bool
	// Views has an element for each profile that selects the node.
	Views []View
	// Pods are all pods of a down or silent node, by namespace and name.
	Pods []Pod
	// Pending is set if some of the plan waits for a read.
	Pending bool
	// NextChange is when time alone may next change the plan, or zero.
	NextChange time.Time
}

// Pod is a pod with the judgement that takes effect first. Its View is nil if no profile covers it.
type Pod struct {
	Judgement
	// Others are the judgements of the other profiles that cover the pod.
	Others []Judgement
	// AfterEviction is the verdict that would follow. Only a Forecast sets it.
	AfterEviction *verdict.Verdict
}

// Judgement is one profile's verdict on a pod, with the facts behind it.
type Judgement struct {
	*View
	verdict.Facts
	Verdict verdict.Verdict
	// Err is the failure of a lookup, or ErrPending.
	Err error
	// Incomplete is set if a lookup has failed that the verdict does not depend on.
	Incomplete bool

	// skipped is set if all pods of the node are left, so that nothing was looked up.
	skipped bool
	// exclusive is set if the pod is known to be one that the profile removes only from a fenced node.
	exclusive bool
}

// Judgements yields the judgement of every profile that covers the pod.
func (p *Pod) Judgements(yield func(*Judgement) bool) {
	more := p.View != nil && yield(&p.Judgement)
	for i := 0; more && i < len(p.Others); i++ {
		more = yield(&p.Others[i])
	}
}

// NeedsFence reports whether a pod will stay until its node is fenced. A Planner that
// watches knows that of a pod before it is evicted too.
func (p *Pod) NeedsFence() (needs bool) {
	for j := range p.Judgements {
		if !j.exclusive && j.Verdict.Reason.Group() != verdict.GroupProtected {
			return false
		}
		needs = needs || j.exclusive
	}
	return needs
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

func (j *Judgement) fail(err error) {
	j.Err, j.Verdict = err, verdict.Verdict{Action: verdict.Leave, Reason: verdict.LookupFailed, Detail: text.Clean(err.Error())}
}

// Err returns the failure that leaves the whole node, if there is one.
func (n *Node) Err() error { return cmp.Or(n.LeaseErr, n.PodsErr) }

// Priority orders the requests for different nodes: the node that failed first
// goes first. Working on one node after another gets the first pods going at once,
// and lets many writes share one live check.
func Priority(node *corev1.Node) apicall.Priority {
	_, since := verdict.Readiness(node)
	tieBreaker := int64(crc32.ChecksumIEEE([]byte(node.Name)) >> 8)
	return apicall.Priority(max(1, since.Unix())<<24 | tieBreaker)
}

// Node plans one of the latest snapshot's Nodes.
func (p *Planner) Node(s *Snapshot, object *corev1.Node) *Node {
	return p.node(s, object, false)
}

// node looks up, if thorough, also what matters only once a pod has been evicted.
func (p *Planner) node(s *Snapshot, object *corev1.Node, thorough bool) *Node {
	n := &Node{Object: object, Time: p.Clock.Now()}
	req, k, priority := request{queueKey: object.Name, now: n.Time}, key{Name: object.Name}, Priority(object)
	n.Lease, n.LeaseErr = p.caches.leases.getOne(k, req, priority)
	p.addViews(n, s)
	var pods []*corev1.Pod
	if n.Silent || verdict.IsDown(object) {
		pods, _, n.PodsErr = p.caches.pods.get(k, req, priority)
	}
	n.Pending = errors.Is(n.LeaseErr, ErrPending) || errors.Is(n.PodsErr, ErrPending)

	var l lookups = cachedLookups{caches: &p.caches, request: req}
	n.planTaints(pods, l)
	n.Pods = make([]Pod, len(pods))
	for i, object := range pods {
		pod := &n.Pods[i]
		pod.Pod = object
		for v := range n.Views {
			if j, inScope := n.judge(&n.Views[v], object, l, thorough); inScope {
				j.exclusive = j.Verdict.Reason == verdict.Exclusive || p.Watch && j.willBeExclusive(l)
				j.Verdict = verdict.AfterOutage(j.Verdict, j.State, s.outageEnded, n.Time)
				n.Pending = n.Pending || errors.Is(j.Err, ErrPending)
				n.NextChange = times.MinAfter(n.Time, n.NextChange, j.Verdict.At)
				pod.add(j)
			}
		}
	}
	n.planLeftover(p.Profiles)
	return n
}

func (n *Node) judge(v *View, pod *corev1.Pod, l lookups, thorough bool) (j Judgement, inScope bool) {
	profile := v.Profile
	// Under the brake there may be very many pods, and no lookup would change their verdict.
	_, j.skipped = verdict.Untouchable(v.State, v.Brake)
	needsFacts := !j.skipped && n.Err() == nil

	var err error
	if j.Facts, inScope, err = profile.facts(pod, l, needsFacts); !inScope {
		return j, false
	}
	if j.View, err = v, cmp.Or(n.Err(), err); err == nil {
		j.Evictable = needsFacts && profile.evictable(pod)
		j.Verdict = profile.Rules.Pod(j.Facts, v.State, v.Brake, n.Time)
	}
	group := j.Verdict.Reason.Group()
	if err == nil && needsFacts && (thorough || group != verdict.GroupAwaitingEviction && group != verdict.GroupNeverEvicted) {
		err = n.addLookups(&j, l, thorough)
	}
	if err != nil {
		j.fail(err)
	}
	return j, true
}

// addLookups judges a pod again with all its facts. If thorough, it looks them up on a
// fenced node too, where they show what the fence overrides but cannot keep the pod.
func (n *Node) addLookups(j *Judgement, l lookups, thorough bool) error {
	rules := &j.Profile.Rules
	needed := rules.NeedsLookups(j.Facts, j.State)
	if !needed && (!thorough || !j.State.Fenced()) {
		return nil
	}
	added, err := j.Profile.addLookups(&j.Facts, l)
	if err != nil && !needed && !errors.Is(err, ErrPending) {
		j.Incomplete, err = true, nil
	}
	if added {
		j.Verdict = rules.Pod(j.Facts, j.State, j.Brake, n.Time)
	}
	return err
}

// willBeExclusive looks ahead for a pod that is not yet terminating. It takes a failed
// lookup for no, as that failure is reported once the pod's verdict depends on it.
func (j Judgement) willBeExclusive(l lookups) bool {
	rules := &j.Profile.Rules
	if j.Err != nil || j.skipped || !j.State.Down() || j.Pod.DeletionTimestamp != nil || verdict.BelongsToNode(j.Pod) || j.Verdict.Reason == verdict.ToleratesTaint {
		return false
	}
	if rules.NeedsLookups(j.Facts, j.State) {
		if _, err := j.Profile.addLookups(&j.Facts, l); err != nil {
			return false
		}
	}
	reason, _ := rules.Protection(j.Facts, j.State)
	return reason == verdict.Exclusive
}
