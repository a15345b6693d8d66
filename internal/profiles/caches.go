package profiles

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	podutil "sigs.k8s.io/descheduler/pkg/descheduler/pod"
	"sigs.k8s.io/descheduler/pkg/framework/plugins/defaultevictor"

	"lifeboat.dev/lifeboat/internal/apicall"
)

const syncTimeout = 2 * time.Minute

// caches are the informers that DefaultEvictor's options call for. By default there are none.
type caches struct {
	client  kubernetes.Interface
	caller  apicall.Caller
	factory informers.SharedInformerFactory
	// probes list one object of each cached kind. An informer that is denied just never syncs.
	probes     map[string]func(context.Context) error
	podsByNode podutil.GetPodsAssignedToNodeFunc
}

func newCaches(client kubernetes.Interface, caller apicall.Caller) *caches {
	return &caches{
		client:  client,
		caller:  caller,
		factory: informers.NewSharedInformerFactory(client, 0),
		probes:  map[string]func(context.Context) error{},
	}
}

// require registers the informers that DefaultEvictor would ask for too late.
func (c *caches) require(args *defaultevictor.DefaultEvictorArgs) (err error) {
	if args.MinReplicas > 1 {
		c.pods()
	}
	if args.NodeFit && c.podsByNode == nil {
		c.factory.Core().V1().Nodes().Informer()
		c.probes["nodes"] = probe(c.caller, c.client.CoreV1().Nodes().List)
		c.podsByNode, err = podutil.BuildGetPodsAssignedToNodeFunc(c.pods())
	}
	protections := args.PodProtections
	if args.IgnorePodsWithoutPDB || slices.Contains(protections.ExtraEnabled, defaultevictor.PodsWithoutPDB) { //nolint:staticcheck // Policies still use it.
		c.factory.Policy().V1().PodDisruptionBudgets().Informer()
		c.probes["PodDisruptionBudgets"] = probe(c.caller, c.client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List)
	}
	if protections.Config != nil && protections.Config.PodsWithPVC != nil {
		c.factory.Core().V1().PersistentVolumeClaims().Informer()
		c.probes["PersistentVolumeClaims"] = probe(c.caller, c.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List)
	}
	return err
}

func (c *caches) pods() cache.SharedIndexInformer {
	c.probes["pods"] = probe(c.caller, c.client.CoreV1().Pods(metav1.NamespaceAll).List)
	return c.factory.Core().V1().Pods().Informer()
}

func probe[T any](caller apicall.Caller, list func(context.Context, metav1.ListOptions) (*T, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := apicall.List(ctx, caller, list, metav1.ListOptions{Limit: 1})
		return err
	}
}

func (c *caches) start(ctx context.Context) error {
	for kind, probe := range c.probes {
		if err := probe(ctx); err != nil {
			return fmt.Errorf("listing %s for DefaultEvictor: %w", kind, err)
		}
	}
	c.factory.Start(ctx.Done())
	ctx, cancel := context.WithTimeoutCause(ctx, syncTimeout, errors.New("timed out"))
	defer cancel()
	for kind, synced := range c.factory.WaitForCacheSync(ctx.Done()) {
		if !synced {
			return fmt.Errorf("filling the cache of %s for DefaultEvictor: %w", kind, context.Cause(ctx))
		}
	}
	return nil
}
