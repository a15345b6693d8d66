package recovery

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/managedfields"
)

var silentActions = map[judge.TaintChange]string{judge.AddTaint: actionTaintSilent, judge.RemoveTaints: actionUntaintSilent}

// changeTaints gives the node the taints that a live check finds it should have.
func (w *worker) changeTaints(ctx context.Context, check func() (*corev1.Node, []corev1.Taint, time.Duration, error)) error {
	var node *corev1.Node
	var taints []corev1.Taint
	err := w.write(ctx, func() (validFor time.Duration, err error) {
		node, taints, validFor, err = check()
		return validFor, err
	}, func(ctx context.Context) error {
		_, err := PatchTaints(ctx, w.Plan.Live.Client, node, taints)
		return err
	})
	if apicall.Gone(err) {
		return judge.ErrStale
	}
	if err == nil {
		countAction(w.profile, w.action, resultDone)
		klog.FromContext(ctx).Info("Changed Lifeboat's taints", "action", w.action)
	}
	return err
}

// nodePatch is a merge patch that is bound to one version of a node.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		// Annotations has nil for an annotation that is taken off.
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec *taintsPatch `json:"spec,omitempty"`
}

type taintsPatch struct {
	Taints []corev1.Taint `json:"taints"`
}

func (p nodePatch) send(ctx context.Context, client kubernetes.Interface, node *corev1.Node) (*corev1.Node, error) {
	p.Metadata.ResourceVersion = node.ResourceVersion
	body, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	return client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: managedfields.Lifeboat})
}

// PatchTaints makes one attempt to replace a node's taints. It fails with a conflict
// if the node has changed since it was read, so it never undoes another's taint.
func PatchTaints(ctx context.Context, client kubernetes.Interface, node *corev1.Node, taints []corev1.Taint) (*corev1.Node, error) {
	patched, err := nodePatch{Spec: &taintsPatch{Taints: taints}}.send(ctx, client, node)
	if err != nil {
		return nil, fmt.Errorf("changing the taints of node %s: %w", node.Name, err)
	}
	return patched, nil
}
