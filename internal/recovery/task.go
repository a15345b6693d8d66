package recovery

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// taskKey is one profile's action on one pod or node.
type taskKey struct {
	uid     types.UID
	action  string
	profile *judge.Profile
	// byHand marks an eviction from a node that a person has fenced. It is a plain deletion,
	// so no earlier refusal delays it and no limit counts it.
	byHand bool
}

// task carries out one action, in a goroutine of its own.
type task struct {
	taskKey
	view *judge.View
	// pod is as it was planned. It is nil in a task for a node's taints.
	pod     *corev1.Pod
	planned verdict.Verdict
	// budgets is the version of the pod's budgets, if they have refused an earlier eviction.
	budgets string
	// allowance is set for an eviction that has been counted against the limits.
	allowance *judge.Allowance

	// uncertain is set if an eviction that failed may have taken effect all the same.
	uncertain bool
	// err is the result, once ended is set.
	err   error
	ended atomic.Bool
}

func newPodTask(action string, pod *judge.Pod) *task {
	key := taskKey{uid: pod.Pod.UID, action: action, profile: pod.Profile, byHand: action == actionEvict && pod.State.FencedByHand()}
	return &task{taskKey: key, view: pod.View, pod: pod.Pod, planned: pod.Verdict}
}

// worker is what a running task works with.
type worker struct {
	*controller
	*task
	node  *corev1.Node
	check *judge.Check
}

// start starts tasks. Those for pods share one batch of live reads.
func (s *nodeSync) start(tasks []*task) {
	ctx, node := s.state.ctx, s.node.Object
	var pods []*corev1.Pod
	for _, t := range tasks {
		if t.pod != nil {
			pods = append(pods, t.pod)
		}
	}
	podBatch, taintBatch := s.planner.NewBatch(ctx, node, pods), s.planner.NewBatch(ctx, node, nil)
	for _, t := range tasks {
		if s.state.inFlight[t.uid] != nil {
			continue // Another task changes the node.
		}
		w := &worker{controller: s.controller, task: t, node: node, check: podBatch.Check(t.view)}
		if t.pod == nil {
			w.check = taintBatch.Check(t.view)
		}
		s.state.inFlight[t.uid] = t
		s.unfinished.Insert(node.Name)
		s.tasks.Go(func() {
			t.err = w.run(ctx)
			t.ended.Store(true)
			w.enqueue(node.Name)
		})
	}
}

func (w *worker) run(ctx context.Context) (err error) {
	logger := klog.FromContext(ctx).WithValues("profile", w.profile.Name, "node", w.node.Name)
	if w.pod != nil {
		logger = logger.WithValues("owner", workload.Owner(w.pod))
	}
	switch ctx = klog.NewContext(ctx, logger); w.action {
	case actionEvict:
		err = w.evict(ctx)
	case actionRemove:
		err = w.remove(ctx)
	case actionRecord:
		w.recordFence(ctx)
	case actionTaintSilent, actionUntaintSilent:
		if err = w.changeTaints(ctx, w.check.SilentTaints); err == nil && w.action == actionTaintSilent {
			w.planner.ExpectChange(w.node) // The cache must have the taint, or nothing would take it off.
			w.emit(w.profile, nodeSilent(w.node, w.view.State))
		}
	default:
		if err = w.changeTaints(ctx, w.check.Taints); err == nil {
			w.emit(w.profile, fenceChanged(w.node, w.view, w.now()))
		}
	}
	switch {
	case err == nil:
	case errors.Is(err, judge.ErrStale) || ctx.Err() != nil:
		logger.V(1).Info("Not acting, as the pod or its node has changed", "action", w.action, "pod", klog.KObj(w.pod))
		return judge.ErrStale
	case isRefusal(err):
		countAction(w.profile, w.action, resultBlocked)
	default:
		countAction(w.profile, w.action, resultFailed)
		w.fail(about(w.node, w.pod), err)
	}
	return err
}

// write makes a write whose every attempt follows the guard's live check.
func (w *worker) write(ctx context.Context, guard apicall.Guard, call func(context.Context) error) error {
	return w.Plan.Live.Caller.GuardedWrite(ctx, guard, func(ctx context.Context) error {
		err := call(ctx)
		w.check.Attempted(err)
		return err
	})
}
