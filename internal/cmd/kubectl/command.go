// Package kubectl is the root command of the kubectl plugin. Each verb has a package of its own,
// which fetches objects, derives its answer from them with the plugins' own rules, and then prints it.
package kubectl

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/check"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/convert"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/fence"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/quota"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/simulate"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/status"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/internal/version"
)

// Run runs kubectl lifeboat with those arguments, and returns its exit code.
func Run(args []string, streams genericiooptions.IOStreams) int {
	klog.SetLogger(logr.Discard()) // The output already says what the dry run would log.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)

	flags := genericclioptions.NewConfigFlags(true)
	return Execute(ctx, args, streams, connection.NewFactory(flags), clock.RealClock{})
}

// Execute is Run with a given cluster and clock.
func Execute(ctx context.Context, args []string, streams genericiooptions.IOStreams, factory connection.Factory, clock clock.Clock) int {
	root := &cobra.Command{
		Use:           "kubectl-lifeboat",
		Short:         "Show what is stranded on down nodes, what will happen and when, and what blocks it",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl lifeboat"},
		Version:       version.Lifeboat,
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra's own hint takes several lines, and an error is printed as one.
		SuggestionsMinimumDistance: 2,
		Args:                       unknownCommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	factory.Flags.AddFlags(root.PersistentFlags())
	_ = root.RegisterFlagCompletionFunc("namespace", completeNamespaces(factory)) // It fails only for an unknown flag.
	_ = root.RegisterFlagCompletionFunc("context", completeContexts(factory))
	root.AddCommand(
		simulate.NewCommand(factory, streams, clock),
		status.NewCommand(factory, streams, clock),
		quota.NewCommand(factory, streams, clock),
		convert.NewCommand(factory, streams),
		fence.NewCommand(factory, streams, clock),
		fence.NewUnfenceCommand(factory, streams, clock),
		check.NewCommand(factory, streams, clock),
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			Run: func(*cobra.Command, []string) {
				_, _ = fmt.Fprintln(streams.Out, "kubectl lifeboat version", text.Clean(version.Lifeboat))
			},
		},
	)
	root.SetArgs(append([]string{}, args...))
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(streams.ErrOut, "error:", text.Clean(err.Error()))
		return 1
	}
	return 0
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if suggestions := root.SuggestionsFor(args[0]); len(suggestions) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(suggestions, " or "))
	}
	return fmt.Errorf("unknown command %q; kubectl lifeboat --help lists the commands", args[0])
}
