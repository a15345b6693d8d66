package kubectl

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
)

func completeNamespaces(factory connection.Factory) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		var names []string
		if c, err := factory.Connect(); err == nil {
			if list, err := apicall.List(cmd.Context(), c.Caller, c.Client.CoreV1().Namespaces().List, metav1.ListOptions{}); err == nil {
				for i := range list.Items {
					names = append(names, list.Items[i].Name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeContexts(factory connection.Factory) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := factory.Flags.ToRawKubeConfigLoader().RawConfig() // On an error there is nothing to complete.
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	}
}
