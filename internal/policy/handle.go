package policy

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
	frameworktypes "sigs.k8s.io/descheduler/pkg/framework/types"

	"lifeboat.dev/lifeboat/internal/apicall"
)

const syncTimeout = 2 * time.Minute

// evictorHandle is the part of upstream's Handle that DefaultEvictor uses. It has
// only the informers that DefaultEvictor's options call for, and by default none.
type evictorHandle struct {
	frameworktypes.Handle

	client  kubernetes.Interface
	caller  apicall.Caller
	factory informers.SharedInformerFactory
	// probes list one object of each cached kind. An informer that is denied just never syncs.
	probes     map[string]func(context.Context) error
	podsByNode podutil.GetPodsAssignedToNodeFunc
}

func newEvictorHandle(client kubernetes.Interface, caller apicall.Caller) *evictorHandle {
	return &evictorHandle{
		client:  client,
		caller:  caller,
		factory: informers.NewSharedInformerFactory(client, 0),
		probes:  map[string]func(context.Context) error{},
	}
}

func (h *evictorHandle) ClientSet() kubernetes.Interface                        { return h.client }
func (h *evictorHandle) SharedInformerFactory() informers.SharedInformerFactory { return h.factory }
func (h *evictorHandle) GetPodsAssignedToNodeFunc() podutil.GetPodsAssignedToNodeFunc {
	return h.podsByNode
}

// require registers the informers that DefaultEvictor would ask for too late.
func (h *evictorHandle) require(args *defaultevictor.DefaultEvictorArgs) (err error) {
	if args.MinReplicas > 1 {
		h.pods()
	}
	if args.NodeFit && h.podsByNode == nil {
		h.factory.Core().V1().Nodes().Informer()
		h.probes["nodes"] = probe(h.caller, h.client.CoreV1().Nodes().List)
		h.podsByNode, err = podutil.BuildGetPodsAssignedToNodeFunc(h.pods())
	}
	protections := args.PodProtections
	if args.IgnorePodsWithoutPDB || slices.Contains(protections.ExtraEnabled, defaultevictor.PodsWithoutPDB) { //nolint:staticcheck // Policies still use it.
		h.factory.Policy().V1().PodDisruptionBudgets().Informer()
		h.probes["PodDisruptionBudgets"] = probe(h.caller, h.client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List)
	}
	if protections.Config != nil && protections.Config.PodsWithPVC != nil {
		h.factory.Core().V1().PersistentVolumeClaims().Informer()
		h.probes["PersistentVolumeClaims"] = probe(h.caller, h.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List)
	}
	return err
}

func (h *evictorHandle) pods() cache.SharedIndexInformer {
	h.probes["pods"] = probe(h.caller, h.client.CoreV1().Pods(metav1.NamespaceAll).List)
	return h.factory.Core().V1().Pods().Informer()
}

func probe[T any](caller apicall.Caller, list func(context.Context, metav1.ListOptions) (*T, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := apicall.List(ctx, caller, list, metav1.ListOptions{Limit: 1})
		return err
	}
}

func (h *evictorHandle) start(ctx context.Context) error {
	for kind, probe := range h.probes {
		if err := probe(ctx); err != nil {
			return fmt.Errorf("listing %s for DefaultEvictor: %w", kind, err)
		}
	}
	h.factory.Start(ctx.Done())
	ctx, cancel := context.WithTimeoutCause(ctx, syncTimeout, errors.New("timed out"))
	defer cancel()
	for kind, synced := range h.factory.WaitForCacheSync(ctx.Done()) {
		if !synced {
			return fmt.Errorf("filling the cache of %s for DefaultEvictor: %w", kind, context.Cause(ctx))
		}
	}
	return nil
}
