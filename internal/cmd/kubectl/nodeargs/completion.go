package nodeargs

import (
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
)

// Complete offers the names of the nodes for which offer is true, except those already given.
func Complete(factory connection.Factory, offer func(*corev1.Node) bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		c, err := factory.Connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		nodes, _ := c.Nodes(cmd.Context()) // On an error there is nothing to complete.
		var names []string
		for _, node := range nodes.Items {
			if offer(node) && !slices.Contains(args, node.Name) {
				names = append(names, node.Name)
			}
		}
		return slices.Sorted(slices.Values(names)), cobra.ShellCompDirectiveNoFileComp
	}
}
