package connection

import (
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AddAllNamespacesFlag adds -A to a command.
func AddAllNamespacesFlag(cmd *cobra.Command, all *bool) {
	cmd.Flags().BoolVarP(all, "all-namespaces", "A", false, "Show every namespace.")
}

// NamespaceOrAll returns the namespace to show, which is "" if -A was given.
func (c *Connection) NamespaceOrAll(all bool) string {
	if all {
		return metav1.NamespaceAll
	}
	return c.DefaultNamespace
}
