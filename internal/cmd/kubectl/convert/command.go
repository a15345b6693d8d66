// Package convert is kubectl lifeboat convert, which prints a SchedulingQuota for each ResourceQuota.
package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/internal/text"
)

// options are the flags of convert, and what it needs to run.
type options struct {
	factory connection.Factory
	streams genericiooptions.IOStreams

	allNamespaces bool
	files         []string
	headroom      headroomPercent
}

// NewCommand returns the convert command.
func NewCommand(factory connection.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &options{factory: factory, streams: streams, headroom: defaultHeadroom}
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
		RunE:              func(cmd *cobra.Command, names []string) error { return o.run(cmd.Context(), names) },
	}
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "Read this YAML or JSON file, or standard input for -, and not the cluster. May be repeated.")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	cmd.Flags().Var(&o.headroom, "headroom", "How far the ResourceQuota's limits are to be above the SchedulingQuota's.")
	connection.AddAllNamespacesFlag(cmd, &o.allNamespaces)
	return cmd
}

func (o *options) run(ctx context.Context, names []string) error {
	input, err := o.quotasToConvert(ctx)
	if err != nil {
		return err
	}
	if err := input.require(names); err != nil {
		return err
	}
	conversions, err := convertQuotas(input, names, o.headroom)
	if err != nil {
		return err
	}
	return printConversions(o.streams, conversions, input.otherKinds)
}

func (o *options) quotasToConvert(ctx context.Context) (*quotaSet, error) {
	switch {
	case len(o.files) == 0:
		return o.quotasInCluster(ctx)
	case o.allNamespaces:
		return nil, errors.New("--all-namespaces cannot be used with --filename: every quota in a file is converted")
	}
	return readQuotaFiles(o.files, o.streams.In, *o.factory.Flags.Namespace)
}

func (o *options) quotasInCluster(ctx context.Context) (*quotaSet, error) {
	c, err := o.factory.Connect()
	if err != nil {
		return nil, err
	}
	namespace := c.NamespaceOrAll(o.allNamespaces)
	resourceQuotas, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().ResourceQuotas(namespace).List, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing ResourceQuotas: %w", err)
	}
	// Without this list the output could overwrite a SchedulingQuota. Without the
	// CRD, applying it would raise the ResourceQuota and put nothing in its place.
	scheduling, err := c.ListQuotas(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("%w. To convert regardless, run: kubectl get resourcequotas -o yaml | kubectl lifeboat convert -f -", quotaclient.Explain(err))
	}
	input := &quotaSet{source: "namespace " + namespace, resourceQuotas: resourceQuotas.Items, schedulingQuotas: scheduling.Items}
	if o.allNamespaces {
		input.source = "any namespace"
	}
	return input, nil
}

// require returns an error unless there is a ResourceQuota, and one of each name.
func (in *quotaSet) require(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(in.resourceQuotas, func(q corev1.ResourceQuota) bool { return q.Name == name }) {
			return fmt.Errorf("there is no ResourceQuota %s in %s", text.Quote(name), in.source)
		}
	}
	if len(in.resourceQuotas) == 0 {
		return fmt.Errorf("there is no ResourceQuota in %s", in.source)
	}
	return nil
}
