package recovery

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// actionRecord is the one action that the metrics do not count.
const actionRecord = "record"

// recordFence brings the node's fence record up to date. A failure is only logged, as
// pods are recovered without the record too.
func (w *worker) recordFence(ctx context.Context) {
	var node *corev1.Node
	var record string
	err := w.write(ctx, func() (validFor time.Duration, err error) {
		node, record, validFor, err = w.check.FenceRecord()
		return validFor, err
	}, func(ctx context.Context) error {
		var patch nodePatch
		patch.Metadata.Annotations = map[string]*string{verdict.FenceRecordAnnotation: nil}
		if record != "" {
			patch.Metadata.Annotations[verdict.FenceRecordAnnotation] = &record
		}
		_, err := patch.send(ctx, w.Plan.Live.Client, node)
		return err
	})
	if err != nil && !errors.Is(err, judge.ErrStale) && ctx.Err() == nil {
		klog.FromContext(ctx).Info("Could not record the age of the node's fence taints", "err", text.Clean(err.Error()))
	}
}
