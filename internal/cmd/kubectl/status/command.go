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
	ctx, cancel := context.WithCancel(ctx) // Watches and DefaultEvictor's caches end with it.
	defer cancel()
	f := o.newFetcher(ctx, c, selection)
	result, err := f.fetch(ctx)
	if err == nil {
		err = o.out.Print(result, result.print)
	}
	if err != nil || !o.watch {
		return err
	}
	return o.watchStatus(ctx, f, result)
}

// fetcher makes one answer after another. With --watch it reads each object once, and then follows its changes.
type fetcher struct {
	*options
	connection *connection.Connection
	selection  nodeargs.Selection
	// namespace is empty for all.
	namespace string
	pods      *tenantSource
	runner    *dryrun.Runner
	// reports is filled anew for each answer.
	reports *reports
}

func (o *options) newFetcher(ctx context.Context, c *connection.Connection, selection nodeargs.Selection) *fetcher {
	if o.watch {
		c.Watch(ctx)
	}
	f := &fetcher{options: o, connection: c, selection: selection, namespace: c.NamespaceOrAll(o.allNamespaces), reports: &reports{}}
	f.pods = &tenantSource{API: c.API, namespace: f.namespace}
	f.runner = &dryrun.Runner{Connection: c, Clock: o.clock, Source: f.pods, Watch: o.watch, Reports: f.reports}
	return f
}

func (f *fetcher) fetch(ctx context.Context) (*status, error) {
	c := f.connection
	c.ResetWarnings()
	p, source, err := installation.FindPolicy(ctx, c, f.policyFile)
	if err != nil {
		return nil, err
	}
	*f.reports = newReports(ctx, c, f.namespace, source, f.clock.Now())
	result := &status{Time: f.clock.Now().UTC().Truncate(time.Second), Policy: source, Brakes: []brakeStatus{}, Nodes: []nodeStatus{}, Pods: []podStatus{}}
	dryRun, err := f.runner.Run(ctx, p)
	switch {
	case apierrors.IsForbidden(err) && f.selection.Selector == nil:
		c.Warn("which nodes are down is not known, so pods are shown as stranded by what they and their Events say: %v", err)
		result.addForTenant(readTenantObjects(ctx, c, f.namespace), f.reports, f.selection)
	case err != nil:
		return nil, err
	default:
		known := slices.Clone(dryRun.AllNodes)
		for _, node := range dryRun.Nodes {
			if node.Deleted {
				known = append(known, node.Object)
			}
		}
		if _, err := f.selection.Among(known); err != nil {
			return nil, err
		}
		if denied := f.pods.denied.Load(); denied != nil {
			c.Warn("only the pods of namespace %s are counted: %v", f.namespace, *denied)
		}
		// A node that is up is shown only if the brake keeps it from being silent, or Lifeboat cannot take its taints off.
		dryRun.Nodes = slices.DeleteFunc(dryRun.Nodes, func(node *judge.Node) bool {
			return !f.selection.Has(node.Object) || !hasFailed(node) && node.Braked() == nil && f.reports.onNode(node) == nil
		})
		result.addBrakes(dryRun)
		if slices.ContainsFunc(dryRun.Profiles, func(p judge.ProfileStatus) bool { return p.Profile.Rules.SilentAfter > 0 }) {
			// Who may not read these learns of it from the alert, or from check.
			probe, _ := installation.ReadProbeReports(ctx, c, source.Namespace, f.clock.Now())
			result.Probe = probe.Messages()
		}
		if len(dryRun.Nodes) > 0 {
			result.addNodes(dryRun, readRelatedObjects(ctx, c, f.namespace), f.reports, f.namespace, c.WarnOf)
		}
	}
	result.nodesSelected, result.Completeness = f.selection.Given(), c.Completeness()
	return result, nil
}
