package kubectl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"

	"lifeboat.dev/lifeboat/internal/taints"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func (a *app) fenceCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "fence NODE",
		Short: "Give your word that a down node is powered off",
		Long: `Give your word that a down node is powered off.

Its exclusive pods, such as a StatefulSet's, can then start elsewhere, and its
volumes detach at once. Kubernetes force-deletes every terminating pod there,
opted out or not. If the node is in fact running, those pods run twice.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeNodes(verdict.IsDown),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.fence(cmd.Context(), args[0], yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask.")
	a.addPolicyFlag(cmd, policyUsage)
	return cmd
}

func (a *app) fence(ctx context.Context, name string, yes bool) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	shown, shownLease, err := a.fenceable(ctx, c, name)
	if err != nil {
		return err
	}
	if err := a.previewFence(ctx, c, name); err != nil {
		return err
	}
	if err := a.listenFor(ctx, shown); err != nil {
		return err
	}
	if !yes && !a.confirm(ctx, fmt.Sprintf("Is node %s powered off? If it is running, these pods will run twice. [y/N] ", name)) {
		return errors.New("not fenced; answer y, or pass --yes")
	}
	// The answer may have taken long, so everything is read again.
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, lease, err := a.fenceable(ctx, c, name)
		if err != nil {
			return err
		}
		if node.UID != shown.UID || lease != nil && (shownLease == nil || !lease.Spec.RenewTime.Equal(shownLease.Spec.RenewTime)) {
			return fmt.Errorf("not fenced: node %s has shown signs of life meanwhile", name)
		}
		return taints.Set(ctx, c.Client, c.Caller, node, verdict.Fence(node.Spec.Taints, a.clock.Now()))
	}); err != nil {
		return err
	}
	a.say("node/%s fenced", name)
	a.say("A descheduler that covers this node takes the fence off when it returns. If none does, run: kubectl lifeboat unfence %s", name)
	return nil
}

// listenFor gives a kubelet that last said Ready=False time to renew its Lease.
// Only the clocks have shown that Lease to be stale, and they may be wrong.
func (a *app) listenFor(ctx context.Context, node *corev1.Node) error {
	const renewal = 12 * time.Second
	if ready, _ := verdict.Readiness(node); ready != corev1.ConditionFalse {
		return nil
	}
	a.say("Kubernetes has not lost contact with the node yet. Listening for its kubelet for %s.", renewal)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-a.clock.After(renewal):
		return nil
	}
}

func (a *app) fenceable(ctx context.Context, c *cluster, name string) (*corev1.Node, *coordinationv1.Lease, error) {
	now := a.clock.Now()
	node, err := c.existingNode(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	lease, err := c.Lease(ctx, name)
	if err != nil {
		return nil, nil, fmt.Errorf("not fenced, as the node may be alive: %w", err)
	}
	switch state := (verdict.Rules{}).Node(node, lease, now); {
	case !state.Down():
		return nil, nil, fmt.Errorf("not fenced: node %s is Ready", name)
	case state.LeaseFresh():
		return nil, nil, fmt.Errorf("not fenced: node %s has a fresh Lease, renewed %s ago, so its kubelet is running", name, age(lease.Spec.RenewTime.Time, now))
	}
	return node, lease, nil
}

func (c *cluster) existingNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.Node(ctx, name)
	if err == nil && node == nil {
		return nil, fmt.Errorf("node %q was not found", name)
	}
	return node, err
}

// confirm takes anything but yes, also the end of input and Ctrl-C, for no.
func (a *app) confirm(ctx context.Context, question string) bool {
	_, _ = fmt.Fprint(a.streams.Out, question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.streams.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	}
}
