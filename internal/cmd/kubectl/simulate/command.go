// Package simulate is kubectl lifeboat simulate, which shows what would happen to each workload if nodes lost power.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/blocker"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/dryrun"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/nodeargs"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// options are the flags of simulate, and what it needs to run.
type options struct {
	factory connection.Factory
	clock   clock.Clock
	out     *output.Printer

	allNamespaces    bool
	selector         string
	policyFile       string
	nodeMonitorGrace time.Duration
}

// NewCommand returns the simulate command.
func NewCommand(factory connection.Factory, streams genericiooptions.IOStreams, clock clock.Clock) *cobra.Command {
	o := &options{factory: factory, clock: clock, out: &output.Printer{IOStreams: streams}}
	cmd := &cobra.Command{
		Use:   "simulate [NODE...]",
		Short: "Show what would happen to each workload if nodes lost power, and change nothing",
		Long: `Show what would happen to each workload if nodes lost power, and change nothing.

The nodes that you name or select fail together. With none, each node fails on its
own, and a workload is shown with the node whose loss it would feel most.`,
		Example:           "  kubectl lifeboat simulate\n  kubectl lifeboat simulate node-3\n  kubectl lifeboat simulate -l topology.kubernetes.io/zone=a",
		ValidArgsFunction: nodeargs.Complete(factory, func(node *corev1.Node) bool { return !verdict.IsDown(node) }),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.out.AddFormatFlag(cmd)
	nodeargs.AddSelectorFlag(cmd, &o.selector)
	installation.AddPolicyFlag(cmd, &o.policyFile, installation.PolicyFlagUsage)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Show every namespace. That is the default unless -n is given.")
	cmd.Flags().DurationVar(&o.nodeMonitorGrace, "node-monitor-grace-period", 50*time.Second, "How long your cluster's controller manager takes to mark a dead node down.")
	return cmd
}

func (o *options) run(ctx context.Context, args []string) error {
	result, err := o.simulate(ctx, args)
	if err != nil {
		return err
	}
	return o.out.Print(result, result.print)
}

func (o *options) simulate(ctx context.Context, args []string) (*simulation, error) {
	selection, err := nodeargs.Parse(args, o.selector)
	if err != nil {
		return nil, err
	}
	if o.nodeMonitorGrace <= 0 {
		return nil, errors.New("--node-monitor-grace-period must be above 0s")
	}
	c, err := o.factory.Connect()
	if err != nil {
		return nil, err
	}
	result := &simulation{Together: selection.Given(), Nodes: []string{}, Workloads: []workloadForecast{}}
	assumed, err := o.simulationOptions(ctx, c, result)
	if err != nil {
		return nil, err
	}
	listed, err := cluster.ListAll(ctx, c.API)
	if err != nil {
		return nil, err
	}
	nodes, err := selection.Among(listed.Nodes)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(nodes, verdict.IsDown); i >= 0 && len(selection.Names) > 0 {
		return nil, fmt.Errorf("node %s is down already; see: kubectl lifeboat status %[1]s", nodes[i].Name)
	}
	nodes = slices.DeleteFunc(nodes, verdict.IsDown)

	var namespace string
	if !o.allNamespaces {
		namespace = *o.factory.Flags.Namespace
	}
	if found, err := listed.Namespace(namespace); namespace != "" && found == nil && err == nil {
		return nil, fmt.Errorf("there is no namespace %q", namespace)
	}
	e := estimator{
		volumes: blocker.ReadVolumes(ctx, c, namespace), quotas: blocker.ReadQuotas(ctx, c, namespace),
		nodes: listed.Nodes, now: assumed.Now, singlePasses: assumed.SinglePasses,
		byLabel: slices.ContainsFunc(assumed.Profiles, func(p *judge.Profile) bool { return p.Fast && slices.Contains(p.Scope.Workloads, workload.ByLabel) }),
	}
	result.addFailures(forecast.NewSimulation(listed, assumed), nodes, e, namespace, c.WarnOf)
	result.Completeness = c.Completeness()
	return result, ctx.Err()
}

// simulationOptions reads the policy and how the descheduler runs, and sets the result's Policy and Assumptions.
func (o *options) simulationOptions(ctx context.Context, c *connection.Connection, result *simulation) (assumed forecast.SimulationOptions, err error) {
	assumed = forecast.SimulationOptions{Now: o.clock.Now().Truncate(time.Second), NodeMonitorGrace: o.nodeMonitorGrace}
	p, source, err := installation.FindPolicy(ctx, c, o.policyFile)
	if err != nil {
		return assumed, err
	}
	result.Policy = source
	if p == nil {
		return assumed, errors.New(strings.Join(c.Completeness().Warnings, "; "))
	}
	assumed.Profiles, assumed.Limits, err = dryrun.LoadProfiles(ctx, c, p)
	if err != nil {
		return assumed, err
	}
	mode := "The descheduler keeps running, as it does with the chart's kind: Deployment."
	installed, err := installation.Find(ctx, c, assumed.Now)
	if err != nil {
		c.Warn("how the descheduler runs is not known: %v", err)
	}
	// A policy file describes a future installation, so the current one is then ignored.
	descheduler := slices.IndexFunc(installed, func(p installation.Program) bool { return !p.IsScheduler() })
	if descheduler >= 0 && o.policyFile == "" {
		program := installed[descheduler]
		if !program.LongRunning() {
			assumed.SinglePasses, assumed.Lag = true, program.Interval
			mode = fmt.Sprintf("The descheduler is a CronJob, so it acts up to %s late, at its next run.", shortDuration(assumed.Lag))
		}
		if program.Health == installation.Failing || program.Flag("dry-run") == "true" {
			c.Warn("the times hold only for a descheduler that works, and %s %s %s", program.Kind, klog.KObj(&program.Meta), program.State)
		}
	} else if err == nil && o.policyFile == "" {
		c.Warn("no descheduler is installed, so this is what one would do")
	}
	if source.Kind == "CronJob" {
		assumed.SinglePasses, assumed.Lag = true, time.Minute
		mode = "The descheduler is a CronJob that runs every minute, so it acts up to 60s late."
	}
	result.Assumptions = []string{
		fmt.Sprintf("Kubernetes marks a dead node down after %s.", shortDuration(o.nodeMonitorGrace)), mode,
		"The other nodes have room for the replacements, and each time leaves out the start of the containers.",
	}
	if !assumed.SinglePasses && slices.ContainsFunc(assumed.Profiles, func(p *judge.Profile) bool { return p.Health.UnansweredAfter > 0 }) {
		// The assumption stands if the reports cannot be read.
		namespace := source.Namespace
		if descheduler >= 0 {
			namespace = installed[descheduler].Meta.Namespace // Its way to the nodes will not change with the policy.
		}
		reports, _ := installation.ReadProbeReports(ctx, c, namespace, assumed.Now)
		assumed.Unreachable = reports.MayConcern
		assumption := "The descheduler's probe reaches the nodes."
		if len(reports) > 0 {
			assumption = "Some nodes stay out of the probe's reach, as " + reports.Messages()[0]
		}
		result.Assumptions = append(result.Assumptions, assumption)
	}
	return assumed, nil
}
