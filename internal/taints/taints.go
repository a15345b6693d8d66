// Package taints writes a node's taints.
package taints

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"lifeboat.dev/lifeboat/internal/apicall"
)

type patch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
}

// Set replaces a node's taints. It fails with a conflict if the node has changed
// since it was read, so it never undoes another's taint or overlooks a return.
func Set(ctx context.Context, client kubernetes.Interface, caller apicall.Caller, node *corev1.Node, taints []corev1.Taint) error {
	var p patch
	p.Metadata.ResourceVersion, p.Spec.Taints = node.ResourceVersion, taints
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if err := caller.Write(ctx, func(ctx context.Context) error {
		_, err := client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
		return err
	}); err != nil {
		return fmt.Errorf("changing the taints of node %s: %w", node.Name, err)
	}
	return nil
}
