package recovery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// gatherLimit is the longest that due pods wait for others of their node, with
	// which they can then share their live checks.
	gatherLimit = 400 * time.Millisecond
	// metricsDelay lets many syncs end in one update of the gauges.
	metricsDelay = time.Second
)

// nodeState is what the controller remembers of a node between syncs. No verdict
// depends on it, so a crash loses nothing.
type nodeState struct {
	// ctx ends the node's tasks, and gives their requests the node's priority.
	ctx    context.Context
	cancel context.CancelFunc
	// inFlight has at most one task for each pod, and one for the node's taints.
	inFlight map[types.UID]*task
	// outcomes are those of the last tasks that the plan still calls for.
	outcomes map[taskKey]*outcome
	// gatheringSince is when due pods began to wait for others, or zero.
	gatheringSince time.Time
	// relistPods is set when the cached pods are known to be out of date.
	relistPods  bool
	taintUnsafe bool

	stranded  strandedCounts
	gauges    nodeGauges
	needFence fenceCounts
	failing   sets.Set[*judge.Profile]
}

// nodeSync is one sync of one node.
type nodeSync struct {
	*controller
	state *nodeState
	node  *judge.Node

	// due are the tasks to start, and planned the keys of all that the plan calls for.
	due     []*task
	planned sets.Set[taskKey]
	// awaitsMore is set if more pods are about to fall due.
	awaitsMore bool
	// pending is set if the node is requeued when a read has ended.
	pending      bool
	lookupFailed bool
	// blocked has the reasons of the due pods that are refused or over a limit.
	blocked map[types.UID]verdict.Reason
	failing sets.Set[*judge.Profile]
}

func (c *controller) syncNode(name string) {
	state := c.nodes[name]
	if state == nil {
		return
	}
	c.collectOutcomes(state)
	if len(state.inFlight) > 0 {
		c.unfinished.Insert(name)
	}
	switch {
	case c.snapshot == nil: // The next snapshot requeues every node.
	case state.ctx.Err() != nil:
		c.forgetNode(name, state)
	default:
		s := &nodeSync{
			controller: c, state: state, node: c.planner.Node(c.snapshot, c.snapshot.Node(name)),
			planned: sets.New[taskKey](), blocked: map[types.UID]verdict.Reason{}, failing: sets.New[*judge.Profile](),
		}
		s.syncTaints()
		for i := range s.node.Pods {
			s.syncPod(&s.node.Pods[i])
		}
		s.startDue()
		s.finish()
	}
}

func (c *controller) forgetNode(name string, state *nodeState) {
	c.planner.Forget(name)
	c.queue.Forget(name)
	fenceCounts{}.replace(name, state.needFence)
	if len(state.inFlight) == 0 {
		delete(c.nodes, name)
		c.requeueAt(judge.ClusterKey, c.now().Add(metricsDelay))
	}
}

// syncTaints also reports what concerns the node as a whole.
func (s *nodeSync) syncTaints() {
	var unsafe bool
	for i := range s.node.Views {
		view := &s.node.Views[i]
		if err := s.node.Err(); err != nil {
			s.noteLookup(view, nil, err)
		} else if v, _ := verdict.Untouchable(view.State, view.Brake); v.Reason == verdict.BrakeEngaged && !s.snapshot.BrakePending {
			s.emit(view.Profile, brakeEngaged(s.node.Object, v))
		}
		switch view.Taints {
		case judge.AddTaint:
			s.consider(&task{taskKey: taskKey{uid: s.node.Object.UID, action: actionTaint, profile: view.Profile}, view: view})
		case judge.RemoveTaints:
			s.consider(&task{taskKey: taskKey{uid: s.node.Object.UID, action: actionUntaint, profile: view.Profile}, view: view})
		case judge.TaintUnsafe:
			unsafe = true
		case judge.TaintsUnchanged:
		}
		if view.SilentTaint != judge.TaintsUnchanged {
			s.consider(&task{taskKey: taskKey{uid: s.node.Object.UID, action: silentActions[view.SilentTaint], profile: view.Profile}, view: view})
		}
		if view.RecordOutdated {
			s.consider(&task{taskKey: taskKey{uid: s.node.Object.UID, action: actionRecord, profile: view.Profile}, view: view})
		}
	}
	if unsafe && !s.state.taintUnsafe {
		klog.FromContext(s.ctx).Info("Not adding the out-of-service taint: with it, Kubernetes would remove a pod that is protected or out of scope", "node", s.node.Object.Name)
	}
	s.state.taintUnsafe = unsafe
}

func (s *nodeSync) syncPod(pod *judge.Pod) {
	// The taint comes first, or the pod's replacement could be put on the same node.
	if pod.View == nil || s.node.Silent && !verdict.HasSilentTaint(s.node.Object) {
		return
	}
	switch v := pod.Verdict; v.Action {
	case verdict.Evict:
		s.consider(newPodTask(actionEvict, pod))
	case verdict.Remove:
		s.consider(newPodTask(actionRemove, pod))
	case verdict.Leave:
		// A pod's reason to stay is worth an Event from when it would otherwise have gone.
		if !v.At.After(s.node.Time) {
			s.explain(&pod.Judgement)
		}
	}
	for j := range pod.Judgements {
		if j.Err != nil && s.node.Err() == nil {
			s.noteLookup(j.View, pod.Pod, j.Err)
		}
	}
}

// startDue starts the due tasks, unless it is worth waiting a moment for more.
func (s *nodeSync) startDue() {
	if len(s.due) == 0 {
		s.state.gatheringSince = time.Time{}
		return
	}
	if s.state.gatheringSince.IsZero() {
		s.state.gatheringSince = s.node.Time
	}
	if wait := gatherLimit - s.node.Time.Sub(s.state.gatheringSince); wait > 0 && (s.awaitsMore || s.node.Pending) {
		s.requeue(s.node.Object.Name, wait)
		return
	}
	s.state.gatheringSince = time.Time{}
	s.start(slices.DeleteFunc(s.due, s.exceedsLimit))
}

// finish stores what the sync has found, and schedules the next sync.
func (s *nodeSync) finish() {
	name, state := s.node.Object.Name, s.state
	complete := !s.node.Pending && !s.lookupFailed
	if complete && s.longRunning() {
		maps.DeleteFunc(state.outcomes, func(key taskKey, _ *outcome) bool { return !s.planned.Has(key) })
	}
	if !errors.Is(s.node.Err(), judge.ErrPending) {
		stranded := strandedCounts{}
		stranded.add(s.node, s.blocked)
		gauges := gaugesOf(s.node)
		if !maps.Equal(state.stranded, stranded) || !maps.Equal(state.gauges, gauges) || !state.failing.Equal(s.failing) || state.stranded == nil {
			s.requeueAt(judge.ClusterKey, s.now().Add(metricsDelay))
		}
		needFence := countNeedingFence(s.node)
		needFence.replace(name, state.needFence)
		state.stranded, state.gauges, state.needFence, state.failing = stranded, gauges, needFence, s.failing
		if state.relistPods {
			state.relistPods = false
			s.planner.RelistPods(name)
			s.requeue(name, 0)
		}
	}
	if s.pending || s.node.Pending {
		s.unfinished.Insert(name)
	}
	if !s.lookupFailed {
		s.queue.Forget(name)
	} else if s.longRunning() {
		s.queue.AddRateLimited(name)
	}
	s.requeueAt(name, s.node.NextChange)
	s.requeueAt(name, s.node.Time.Add(judge.ResyncPeriod))
}
