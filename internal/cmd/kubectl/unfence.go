package kubectl

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"

	"lifeboat.dev/lifeboat/internal/taints"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func (a *app) unfenceCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unfence NODE",
		Short:             "Take Lifeboat's taints off a node",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeNodes(hasOurTaints),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.unfence(cmd.Context(), args[0]) },
	}
}

func hasOurTaints(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, verdict.IsOurs)
}

func (a *app) unfence(ctx context.Context, name string) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	var node *corev1.Node
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if node, err = c.existingNode(ctx, name); err != nil || !hasOurTaints(node) {
			return err
		}
		return taints.Set(ctx, c.Client, c.Caller, node, verdict.Unfence(node.Spec.Taints))
	}); err != nil {
		return err
	}
	if hasOurTaints(node) {
		a.say("node/%s unfenced", name)
	} else {
		a.say("node/%s has no taint of Lifeboat's", name)
	}
	for _, taint := range verdict.Unfence(node.Spec.Taints) {
		if taint.Key == corev1.TaintNodeOutOfService {
			a.say("It keeps the taint %s, which someone else put there.", taint.ToString())
		}
	}
	return nil
}
