// Package descheduler is the command lifeboat-descheduler: the descheduler's
// flags, policy and stock plugins, with the recovery controller for
// RemovePodsFromNotReadyNodes.
package descheduler

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"
	upstreamversion "sigs.k8s.io/descheduler/pkg/version"

	"lifeboat.dev/lifeboat/internal/version"
)

const name = "lifeboat-descheduler"

// NewCommand returns the command.
func NewCommand() *cobra.Command {
	server := defaultServer()
	gates, logging := featuregate.NewFeatureGate(), logsapi.NewLoggingConfiguration()
	utilruntime.Must(logsapi.AddFeatureGates(gates))

	cmd := &cobra.Command{
		Use:   name,
		Short: "Evict and force-remove the pods of nodes that have been down for long",
		Long: `The Kubernetes descheduler with the plugin RemovePodsFromNotReadyNodes.

It makes one pass and exits, non-zero if it could not finish. With
--descheduling-interval it keeps running, and acts as soon as something is due.`,
		Version: fmt.Sprintf("%s (descheduler %s)", version.Lifeboat, upstreamversion.Get().GitVersion),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logs.InitLogs()
			if err := errors.Join(logsapi.ValidateAndApply(logging, gates), validateFlags(server)); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			return run(ctx, server)
		},
	}
	server.AddFlags(cmd.Flags())
	logsapi.AddFlags(logging, cmd.Flags())
	cmd.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(sub *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(sub.OutOrStdout(), name, "version", cmd.Version)
			return err
		},
	})
	return cmd
}

// defaultServer changes the defaults that would slow a recovery down: upstream
// makes 5 requests a second, and its leader's lease lasts 137 s.
func defaultServer() *options.DeschedulerServer {
	server, err := options.NewDeschedulerServer()
	utilruntime.Must(err)
	server.ClientConnection.QPS, server.ClientConnection.Burst = 200, 500
	election := &server.LeaderElection
	election.ResourceName = name
	election.LeaseDuration.Duration = 15 * time.Second
	election.RenewDeadline.Duration = 10 * time.Second
	election.RetryPeriod.Duration = time.Second // A standby may be two of these, with their jitter, late to see the lease run out.
	return server
}

func validateFlags(server *options.DeschedulerServer) error {
	switch {
	case server.PolicyConfigFile == "":
		return errors.New("--policy-config-file is required")
	case server.DeschedulingInterval < 0:
		return errors.New("--descheduling-interval must be 0s, for one pass, or more")
	case server.LeaderElection.LeaderElect && server.DeschedulingInterval == 0:
		return errors.New("--leader-elect needs --descheduling-interval")
	case server.ClientConnection.QPS <= 0:
		return errors.New("--client-connection-qps must be more than 0")
	case server.ClientConnection.Burst < 1:
		return errors.New("--client-connection-burst must be 1 or more")
	}
	return errors.Join(server.SecureServing.Validate()...)
}
