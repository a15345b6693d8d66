package kubectl

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/recovery"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func (a *app) unfenceCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unfence NODE",
		Short:             "Take Lifeboat's taints off a node",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeNodes(verdict.HasOurTaints),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.unfence(cmd.Context(), args[0]) },
	}
}

func (a *app) unfence(ctx context.Context, name string) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	var node *corev1.Node
	if err := c.Caller.GuardedWrite(ctx, func() (validFor time.Duration, err error) {
		node, err = c.existingNode(ctx, name)
		return time.Minute, err // The patch is bound to the node's version, so it may leave late.
	}, func(ctx context.Context) error {
		if !verdict.HasOurTaints(node) {
			return nil
		}
		_, err := recovery.PatchTaints(ctx, c.Client, node, verdict.Unfence(node.Spec.Taints))
		return err
	}); err != nil {
		return err
	}
	if verdict.HasOurTaints(node) {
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
