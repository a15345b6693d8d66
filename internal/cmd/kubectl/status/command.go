// Package status is kubectl lifeboat status, which shows what will happen to the pods of down and silent nodes.
package status

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/dryrun"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/nodeargs"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// options are the flags of status, and what it needs to run.
type options struct {
	factory connection.Factory
	clock   clock.Clock
	out     *output.Printer

	allNamespaces bool
	selector      string
	policyFile    string
	watch         bool
}

// NewCommand returns the status command.
func NewCommand(factory connection.Factory, streams genericiooptions.IOStreams, clock clock.Clock) *cobra.Command {
	o := &options{factory: factory, clock: clock, out: &output.Printer{IOStreams: streams}}
	cmd := &cobra.Command{
		Use:               "status [NODE...]",
		Short:             "Show down and silent nodes, their pods, what will happen and when, and what blocks it",
		Example:           "  kubectl lifeboat status -A\n  kubectl lifeboat status -A node-3 --watch",
		ValidArgsFunction: nodeargs.Complete(factory, func(node *corev1.Node) bool { return verdict.IsDown(node) || verdict.HasSilentTaint(node) }),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.out.AddFormatFlag(cmd)
	connection.AddAllNamespacesFlag(cmd, &o.allNamespaces)
	nodeargs.AddSelectorFlag(cmd, &o.selector)
	installation.AddPolicyFlag(cmd, &o.policyFile, installation.PolicyFlagUsage)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Keep running, and print the answer again whenever it changes.")
	cmd.Flags().BoolVar(&o.out.NoHeaders, "no-headers", false, "Print only the pods' rows, for scripts. Warnings go to standard error.")
	return cmd
}

func (o *options) run(ctx context.Context, args []string) error {
	selection, err := nodeargs.Parse(args, o.selector)
	if err != nil {
		return err
	}
	c, err := o.factory.Connect()
	if err != nil {
		return err
	}
	result, err := o.fetch(ctx, c, selection)
	if err == nil {
		err = o.out.Print(result, result.print)
	}
	if err != nil || !o.watch {
		return err
	}
	return o.watchStatus(ctx, c, selection, result)
}

// fetch reads the cluster and returns one answer.
func (o *options) fetch(ctx context.Context, c *connection.Connection, selection nodeargs.Selection) (*status, error) {
	ctx, cancel := context.WithCancel(ctx) // DefaultEvictor's caches end with it.
	defer cancel()
	c.ResetWarnings()
	p, source, err := installation.FindPolicy(ctx, c, o.policyFile)
	if err != nil {
		return nil, err
	}
	result := &status{Time: o.clock.Now().UTC().Truncate(time.Second), Policy: source, Brakes: []brakeStatus{}, Nodes: []nodeStatus{}, Pods: []podStatus{}}
	namespace := c.NamespaceOrAll(o.allNamespaces)
	pods := &tenantSource{API: c.API, namespace: namespace}
	switch dryRun, err := dryrun.Run(ctx, c, o.clock, p, pods); {
	case apierrors.IsForbidden(err) && selection.Selector == nil:
		c.Warn("which nodes are down is not known, so pods are shown as stranded by what they and their Events say: %v", err)
		result.addForTenant(readTenantObjects(ctx, c, namespace), selection)
	case err != nil:
		return nil, err
	default:
		if _, err := selection.Among(dryRun.AllNodes); err != nil {
			return nil, err
		}
		if denied := pods.denied.Load(); denied != nil {
			c.Warn("only the pods of namespace %s are counted: %v", namespace, *denied)
		}
		dryRun.Nodes = slices.DeleteFunc(dryRun.Nodes, func(node *judge.Node) bool {
			return !selection.Has(node.Object) || !verdict.IsDown(node.Object) && !node.Silent
		})
		result.addBrakes(dryRun)
		if len(dryRun.Nodes) > 0 {
			result.addNodes(dryRun, readRelatedObjects(ctx, c, namespace), namespace, c.WarnOf)
		}
	}
	result.nodesSelected, result.Completeness = selection.Given(), c.Completeness()
	return result, nil
}
