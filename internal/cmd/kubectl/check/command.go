// Package check is kubectl lifeboat check, which checks an installation or a policy file.
package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
)

// options are the flags of check, and what it needs to run.
type options struct {
	factory connection.Factory
	clock   clock.Clock
	out     *output.Printer

	policyFile string
	uninstall  bool
}

// NewCommand returns the check command.
func NewCommand(factory connection.Factory, streams genericiooptions.IOStreams, clock clock.Clock) *cobra.Command {
	o := &options{factory: factory, clock: clock, out: &output.Printer{IOStreams: streams}}
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Check that Lifeboat is installed, running and allowed to do its work, or validate a policy or values file",
		Example: "  kubectl lifeboat check\n  kubectl lifeboat check --policy-config-file policy.yaml\n  kubectl lifeboat check --uninstall",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	o.out.AddFormatFlag(cmd)
	installation.AddPolicyFlag(cmd, &o.policyFile, "Only validate this policy, or the policy in this file of the chart's values. No cluster is needed.")
	cmd.Flags().BoolVar(&o.uninstall, "uninstall", false, "Only check that uninstalling Lifeboat would strand no pod.")
	cmd.MarkFlagsMutuallyExclusive("uninstall", "policy-config-file")
	return cmd
}

func (o *options) run(ctx context.Context) error {
	result := &checks{}
	var err error
	switch {
	case o.uninstall:
		err = o.checkUninstall(ctx, result)
	case o.policyFile != "":
		result.addPolicyFile(o.policyFile)
	default:
		err = o.checkCluster(ctx, result)
	}
	if err != nil {
		return err
	}
	if err := o.out.Print(result, result.print); err != nil {
		return err
	}
	if i := slices.IndexFunc(result.Checks, func(c check) bool { return c.Result == failed }); i >= 0 {
		return fmt.Errorf("the %s check failed: %s", result.Checks[i].Name, result.Checks[i].Message)
	}
	return nil
}
