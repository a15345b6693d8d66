package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// actionRecord is the one action that the metrics do not count.
const actionRecord = "record"

// annotationsPatch is a merge patch, in which nil takes an annotation off.
type annotationsPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
}

// recordFence brings the node's fence record up to date. A failure is only logged, as
// pods are recovered without the record too.
func (w *worker) recordFence(ctx context.Context) {
	var node *corev1.Node
	var record string
	err := w.write(ctx, func() (validFor time.Duration, err error) {
		node, record, validFor, err = w.check.FenceRecord()
		return validFor, err
	}, func(ctx context.Context) error {
		var patch annotationsPatch
		patch.Metadata.ResourceVersion, patch.Metadata.Annotations = node.ResourceVersion, map[string]*string{verdict.FenceRecordAnnotation: nil}
		if record != "" {
			patch.Metadata.Annotations[verdict.FenceRecordAnnotation] = &record
		}
		body, err := json.Marshal(patch)
		if err == nil {
			_, err = w.Plan.Live.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil && !errors.Is(err, plan.ErrStale) && ctx.Err() == nil {
		klog.FromContext(ctx).Info("Could not record the age of the node's fence taints", "err", text.Clean(err.Error()))
	}
}
