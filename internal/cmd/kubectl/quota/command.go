// Package quota is kubectl lifeboat quota, which shows each SchedulingQuota's usage and waiting pods.
package quota

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// options are the flags of quota, and what it needs to run.
type options struct {
	factory connection.Factory
	clock   clock.Clock
	out     *output.Printer

	allNamespaces bool
}

// NewCommand returns the quota command.
func NewCommand(factory connection.Factory, streams genericiooptions.IOStreams, clock clock.Clock) *cobra.Command {
	o := &options{factory: factory, clock: clock, out: &output.Printer{IOStreams: streams}}
	cmd := &cobra.Command{
		Use:     "quota",
		Short:   "Show each SchedulingQuota's sums, reservations, discounted and waiting pods, and native quotas without headroom",
		Example: "  kubectl lifeboat quota -n flink",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	o.out.AddFormatFlag(cmd)
	connection.AddAllNamespacesFlag(cmd, &o.allNamespaces)
	return cmd
}

func (o *options) run(ctx context.Context) error {
	result, err := o.fetch(ctx)
	if err != nil {
		return err
	}
	return o.out.Print(result, result.print)
}

// fetch reads the cluster and returns the answer.
func (o *options) fetch(ctx context.Context) (*quotas, error) {
	c, err := o.factory.Connect()
	if err != nil {
		return nil, err
	}
	namespace := c.NamespaceOrAll(o.allNamespaces)
	list, err := c.ListQuotas(ctx, namespace)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		c.Warn("%v", quotaclient.Explain(err))
		list = &v1alpha1.SchedulingQuotaList{}
	case err != nil:
		return nil, quotaclient.Explain(err)
	}

	result := &quotas{Time: o.clock.Now().UTC().Truncate(time.Second), Quotas: []quotaStatus{}}
	byNamespace := map[string][]*v1alpha1.SchedulingQuota{}
	for i := range list.Items {
		byNamespace[list.Items[i].Namespace] = append(byNamespace[list.Items[i].Namespace], &list.Items[i])
	}
	nodes := map[string]nodeLookup{}
	for _, name := range slices.Sorted(maps.Keys(byNamespace)) {
		pods, err := c.ListPods(ctx, name, metav1.ListOptions{})
		if err != nil {
			c.Warn("the sums of namespace %s are those that the scheduler last wrote: %v", name, err)
			result.Quotas = append(result.Quotas, describeFromStatus(byNamespace[name])...)
			continue
		}
		readNodes(ctx, c, pods, nodes)
		result.Quotas = append(result.Quotas, recount(byNamespace[name], pods, nodes, result.Time)...)
	}
	result.NoHeadroom = withoutHeadroom(c.ResourceQuotas(ctx, namespace), result.Quotas)
	result.Completeness = c.Completeness()
	return result, nil
}
