// Package scheduler is the command lifeboat-scheduler: kube-scheduler with TerminatingAwareQuota.
package scheduler

import (
	"context"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // Requests and leader election.
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cmd/scheduler/hooks"
	"lifeboat.dev/lifeboat/internal/leader"
	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const name = verdict.SchedulerName

// NewCommand returns the command. It is assembled from kube-scheduler's options,
// Setup and Run because the stock command cannot tell a plugin when it leads.
func NewCommand() *cobra.Command {
	hooks.UseDefaults()
	opts := options.NewOptions()
	cmd := &cobra.Command{
		Use: name,
		Long: `kube-scheduler with the plugin TerminatingAwareQuota, which enforces SchedulingQuotas.

Unless --config names profiles, it schedules the pods whose schedulerName is ` + name + `.`,
		Args:              cobra.NoArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error { return opts.ComponentGlobalsRegistry.Set() },
		RunE:              func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), opts) },
	}

	global := opts.Flags.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, name, logs.SkipLoggingConfigurationFlags())
	for _, group := range opts.Flags.Order {
		cmd.Flags().AddFlagSet(opts.Flags.FlagSet(group))
	}
	cmd.Flags().Lookup("leader-elect-resource-name").DefValue = name
	width, _, _ := term.TerminalSize(cmd.OutOrStdout()) // Not a terminal: no wrapping.
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, width)
	return cmd
}

func run(ctx context.Context, opts *options.Options) error {
	verflag.PrintAndExitIfRequested()
	gates := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	leading, guard := make(chan struct{}), leader.NewGuard(clock.RealClock{})
	factory, hasPlugin := terminatingquota.NewFactory(leading), false
	config, scheduler, err := setupWithinLimits(ctx, opts, app.WithPlugin(terminatingquota.Name,
		func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			hasPlugin = true
			handle.KubeConfig().Dial = guard.Dial // The plugin makes its own clients from this.
			return factory(ctx, args, handle)
		}))
	if err != nil {
		return err
	}
	if err := sendOnlyWhileLeading(config, guard); err != nil {
		return err
	}
	hooks.Install(scheduler)
	logUnenforcedProfiles(klog.FromContext(ctx), scheduler)
	if !hasPlugin {
		config.KubeConfig.Dial = guard.Dial
		if err := reportPluginDisabled(ctx, config, leading); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot say in the SchedulingQuotas' status that they are not enforced")
		}
	}
	// Only the leader asks for a pod, and it asks at once.
	nextPod, lead := scheduler.NextPod, sync.OnceFunc(func() { close(leading) })
	scheduler.NextPod = func(logger klog.Logger) (*framework.QueuedPodInfo, error) {
		lead()
		return nextPod(logger)
	}
	opts.ComponentGlobalsRegistry.AddMetrics()
	if err := app.Run(ctx, config, scheduler); ctx.Err() == nil {
		return err
	}
	return nil
}
