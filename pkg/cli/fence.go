package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	a.say("The descheduler takes the fence off when the node returns. To do so yourself: kubectl lifeboat unfence %s", name)
	return nil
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

// previewFence shows a dry run on the cluster as it would be with the fence.
func (a *app) previewFence(ctx context.Context, c *cluster, name string) error {
	p, source, err := a.findPolicy(ctx, c)
	if err != nil {
		return err
	}
	s, err := takeSnapshot(ctx, c, "")
	if err != nil {
		return err
	}
	node, now := s.find(name), a.clock.Now()
	if node.Node == nil {
		return fmt.Errorf("not fenced: node %s is no longer down", name)
	}
	if err := cmp.Or(node.leaseErr, node.podsErr); err != nil {
		return fmt.Errorf("not fenced, as what would be removed is not known: %w", err)
	}
	node.Spec.Taints = verdict.Fence(node.Spec.Taints, now)
	f := a.forecast(ctx, c, p, s)

	a.say("Policy: %s", source)
	a.say("")
	if len(node.pods) == 0 {
		a.say("Node %s has no pods.", name)
	} else {
		a.table(0, []string{"NAMESPACE", "POD", "STATE", "ONCE-FENCED"}, fenceRows(node, f, now))
	}
	a.section(partialHeading, c.warnings)
	a.say("")
	return nil
}

func fenceRows(node *downNode, f *forecast, now time.Time) [][]string {
	state := verdict.Rules{}.Node(node.Node, node.lease, now)
	var rows [][]string
	for _, pod := range node.pods {
		var v verdict.Verdict
		var notes []string
		if judged, found := f.pods[pod.UID]; found {
			v = judged.Verdict
			// Asked of the unfenced node, to show what the fence overrides.
			if protection, why := judged.rules.Protection(judged.Facts, state); protection != "" && judged.Namespace != nil {
				notes = append(notes, "although "+why)
			}
		}
		fate := "removed once Kubernetes evicts it"
		switch {
		case pod.DeletionTimestamp != nil:
			fate = "removed"
		case v.Action == verdict.Evict:
			fate = "evicted and removed"
		case verdict.Stays(pod, state):
			fate, notes = "stays", nil
		}
		if state.Held && fate != "stays" {
			notes = append(notes, "although the node has "+verdict.HoldAnnotation)
		}
		rows = append(rows, []string{pod.Namespace, pod.Name, trueState(pod), strings.Join(slices.Insert(notes, 0, fate), ", ")})
	}
	return rows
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
