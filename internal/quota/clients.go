package quota

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/internal/quota/status"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Clients each have a request limit of their own, so that they neither wait behind bindings nor delay them.
type Clients struct {
	// Reads is for Leases and ResourceQuotas.
	Reads      kubernetes.Interface
	Quotas     Client
	Conditions coreclient.PodsGetter
	Events     coreclient.EventsGetter
}

// Client reads the SchedulingQuotas of all namespaces, and writes their status.
type Client interface {
	List(context.Context, metav1.ListOptions) (*v1alpha1.SchedulingQuotaList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	status.Setter
}

// NewClients returns the clients for that cluster.
func NewClients(config *rest.Config) (Clients, error) {
	reads, readsErr := kubernetes.NewForConfig(config)
	quotas, quotasErr := quotaclient.New(config)
	conditions, conditionsErr := coreclient.NewForConfig(config)
	events, eventsErr := coreclient.NewForConfig(config)
	return Clients{Reads: reads, Quotas: quotas, Conditions: conditions, Events: events}, errors.Join(readsErr, quotasErr, conditionsErr, eventsErr)
}
