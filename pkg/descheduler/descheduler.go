// Package descheduler is the entry point of lifeboat-descheduler: the
// descheduler's flags, policy and stock plugins, with RemovePodsFromNotReadyNodes.
package descheduler

import (
	"github.com/spf13/cobra"

	"lifeboat.dev/lifeboat/internal/cmd/descheduler"
)

// NewCommand returns the command.
func NewCommand() *cobra.Command { return descheduler.NewCommand() }
