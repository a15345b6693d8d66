package notreadynodes

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/taints"
)

// explainTaint says, now and then, why a fenced node does not get the out-of-service taint.
func (p *plugin) explainTaint(ctx context.Context, node *plan.Node, now time.Time) {
	_, withheld := p.rules.Taints(node.Object, node.Lease, true, now)
	if node.AllRemovable || !withheld || !node.State.Fenced() {
		return
	}
	explanation := task{"explain", node.Object.UID}
	if ok, _ := p.claim(explanation); ok {
		klog.FromContext(ctx).Info("Withholding the out-of-service taint: with it, Kubernetes would remove a pod that is protected or out of scope", "node", node.State.Name)
		p.release(explanation, now.Add(10*time.Minute), nil)
	}
}

// updateTaints adds the out-of-service taint or takes Lifeboat's taints off,
// whichever a live read of the node calls for.
func (w *nodeWork) updateTaints(ctx context.Context) {
	var action string
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		now := w.clock.Now()
		node, lease, err := w.recheck.read(ctx)
		if err != nil {
			return err
		}
		wanted, differ := w.rules.Taints(node, lease, w.node.AllRemovable, now)
		if !differ {
			return errOvertaken
		}
		if action = actionUntaint; len(wanted) > len(node.Spec.Taints) {
			action = actionTaint
		}
		return taints.Set(ctx, w.live.Client, w.live.Caller, node, wanted)
	})

	next := w.clock.Now().Add(settle)
	switch {
	case err == nil:
		w.metrics.count(action, resultDone)
		klog.FromContext(ctx).Info("Changed Lifeboat's taints", "node", w.node.State.Name, "action", action)
	case !errors.Is(err, errOvertaken) && !apierrors.IsNotFound(err):
		if action != "" {
			w.metrics.count(action, resultFailed)
		}
		w.fail(ctx, aboutNode(w.node), err)
		next = w.retryTime(err)
	}
	w.release(task{actionTaint, w.node.Object.UID}, next, nil)
}
