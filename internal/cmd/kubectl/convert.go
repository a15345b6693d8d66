package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/internal/text"
)

func (a *app) convertCommand() *cobra.Command {
	var files []string
	headroom := defaultHeadroom
	cmd := &cobra.Command{
		Use:   "convert [RESOURCEQUOTA...]",
		Short: "Print a SchedulingQuota for each ResourceQuota, and the ResourceQuota to keep beside it",
		Long: `Print a SchedulingQuota for each ResourceQuota, and the ResourceQuota to keep beside it.

The SchedulingQuota takes over the limits on pods. The ResourceQuota gets headroom on those limits, so that
it admits replacement pods, and keeps its other limits as they are. Nothing in the cluster is changed.`,
		Example: `  kubectl lifeboat convert -n flink > quotas.yaml
  kubectl lifeboat convert compute -n flink --headroom 50% | kubectl apply -f -
  kubectl lifeboat convert -f resourcequota.yaml`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			input, err := a.quotasToConvert(cmd.Context(), files)
			if err != nil {
				return err
			}
			if err := input.require(names); err != nil {
				return err
			}
			conversions, err := convertQuotas(input, names, headroom)
			if err != nil {
				return err
			}
			return a.printConversions(conversions, input.otherKinds)
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "Read this YAML or JSON file, or standard input for -, and not the cluster. May be repeated.")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	cmd.Flags().Var(&headroom, "headroom", "How far the ResourceQuota's limits are to be above the SchedulingQuota's.")
	a.addAllNamespacesFlag(cmd)
	return cmd
}

func (a *app) quotasToConvert(ctx context.Context, files []string) (*convertInput, error) {
	switch {
	case len(files) == 0:
		return a.quotasInCluster(ctx)
	case a.allNamespaces:
		return nil, errors.New("--all-namespaces cannot be used with --filename: every quota in a file is converted")
	}
	return readQuotaFiles(files, a.streams.In, *a.flags.Namespace)
}

func (a *app) quotasInCluster(ctx context.Context) (*convertInput, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	namespace := a.namespace(c)
	native, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().ResourceQuotas(namespace).List, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing ResourceQuotas: %w", err)
	}
	// Without this list the output could overwrite a SchedulingQuota. Without the
	// CRD, applying it would raise the ResourceQuota and put nothing in its place.
	scheduling, err := c.listQuotas(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("%w. To convert regardless, run: kubectl get resourcequotas -o yaml | kubectl lifeboat convert -f -", quotaclient.Explain(err))
	}
	input := &convertInput{source: "namespace " + namespace, native: native.Items, scheduling: scheduling.Items}
	if a.allNamespaces {
		input.source = "any namespace"
	}
	return input, nil
}

// require returns an error unless there is a ResourceQuota, and one of each name.
func (in *convertInput) require(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(in.native, func(q corev1.ResourceQuota) bool { return q.Name == name }) {
			return fmt.Errorf("there is no ResourceQuota %s in %s", text.Quote(name), in.source)
		}
	}
	if len(in.native) == 0 {
		return fmt.Errorf("there is no ResourceQuota in %s", in.source)
	}
	return nil
}
