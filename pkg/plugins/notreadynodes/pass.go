package notreadynodes

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// retrySoon follows a transient failure.
	retrySoon = time.Second
	// retryLater follows whatever depends on objects that are not watched, such as
	// a budget, a namespace's annotation or RBAC.
	retryLater = 5 * time.Second
	// afterOutage is how long a loop that could not read the nodes waits once it can.
	// Kubernetes then marks them one by one, with times from during the outage, so
	// the first would look long down before the brake could count the rest.
	afterOutage = 5 * time.Second
)

// pass is one survey and the work that follows from it.
type pass struct {
	*plugin
	work sync.WaitGroup

	mu       sync.Mutex
	failures []string
}

// start surveys the cluster and sets off whatever is due.
func (p *pass) start(ctx context.Context) {
	report, err := p.surveyor.Survey(ctx)
	if err != nil {
		p.blind = p.host.Loop != nil
		p.fail(ctx, events.Event{Subject: events.Self()}, err)
		return
	}
	if p.blind {
		p.blind, p.waryUntil = false, p.clock.Now().Add(afterOutage)
	}
	p.brake.set(report.Brake, report.Time)
	p.claims.expire(report.Time)
	for _, node := range report.Nodes {
		p.startNode(ctx, report, node)
	}
	p.metrics.observe(report)
	p.wakeAt(report.NextChange())
}

func (p *pass) startNode(ctx context.Context, report *plan.Report, node *plan.Node) {
	if node.Err != nil {
		p.fail(ctx, aboutNode(node), node.Err)
		return
	}
	if v, _ := verdict.Untouchable(node.State, report.Brake); v.Reason == verdict.BrakeEngaged {
		p.tell(ctx, brakeEngaged(node, v))
	}

	var evict, remove []plan.Pod
	for _, pod := range node.Pods {
		switch {
		case pod.Err != nil:
			p.fail(ctx, aboutPod(pod.Pod, node), pod.Err)
		case pod.Verdict.Action == verdict.Leave:
			p.explain(ctx, node, pod, report.Time)
		case report.Time.Before(p.waryUntil) && !node.State.Fenced():
			p.wakeAt(p.waryUntil)
		case pod.Verdict.Action == verdict.Evict:
			evict = p.appendClaimed(evict, actionEvict, pod)
		default:
			remove = p.appendClaimed(remove, actionRemove, pod)
		}
	}

	p.explainTaint(ctx, node, report.Time)
	w := newNodeWork(p, node)
	if _, differ := p.rules.Taints(node.Object, node.Lease, node.AllRemovable, report.Time); differ {
		if ok, _ := p.claim(task{actionTaint, node.Object.UID}); ok {
			p.work.Go(func() { w.updateTaints(ctx) })
		}
	}
	if len(remove) > 0 {
		p.work.Go(func() { w.removeAll(ctx, remove) })
	}
	if len(evict) > 0 {
		p.work.Go(func() { w.evictAll(ctx, evict) })
	}
}

// appendClaimed adds a copy of a pod to the work, unless another pass has it.
func (p *pass) appendClaimed(work []plan.Pod, action string, pod *plan.Pod) []plan.Pod {
	ok, blocked := p.claim(task{action, pod.Pod.UID})
	if ok {
		return append(work, *pod)
	}
	if blocked != nil {
		pod.Verdict = *blocked
	}
	return work
}

// finish waits for the work, then writes the Events, which so never hold up a removal.
func (p *pass) finish(ctx context.Context) error {
	p.work.Wait()
	if err := p.host.Events.Flush(ctx); err != nil {
		p.record(ctx, err)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case len(p.failures) == 1:
		return fmt.Errorf("the pass could not finish: %s", p.failures[0])
	case len(p.failures) > 1:
		return fmt.Errorf("the pass could not finish: %s (and %d more failures)", p.failures[0], len(p.failures)-1)
	}
	if now := p.clock.Now(); !p.claims.failingAt(now) {
		p.metrics.finished(now)
	}
	return nil
}

// fail reports a failure. Only one that will not pass by itself is worth an Event.
func (p *pass) fail(ctx context.Context, subject events.Event, err error) {
	p.record(ctx, err)
	if apicall.Persistent(err) {
		p.host.Events.Add(subject.CheckFailed(err))
	}
}

func (p *pass) record(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return // The run is ending, and says why.
	}
	p.wakeAt(p.retryTime(err))
	p.claims.noteFailure(p.retryTime(err).Add(retryLater))
	message := text.Clean(err.Error())
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.failures, message) {
		p.failures = append(p.failures, message)
		klog.FromContext(ctx).Error(nil, "Leaving work for a later pass", "err", message)
	}
}

func (p *plugin) retryTime(err error) time.Time {
	if apicall.Persistent(err) {
		return p.clock.Now().Add(retryLater)
	}
	return p.clock.Now().Add(retrySoon)
}

func (p *plugin) wakeAt(t time.Time) {
	if p.host.Loop != nil && !t.IsZero() {
		p.host.Loop.WakeAt(t)
	}
}
