package terminatingquota

import (
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"lifeboat.dev/lifeboat/internal/quota"
)

// NewFactoryWithClients is NewFactory for fake clients.
func NewFactoryWithClients(leading <-chan struct{}, client kubernetes.Interface, bindings coreclient.PodsGetter, quotas quota.Client, limiter flowcontrol.RateLimiter) frameworkruntime.PluginFactory {
	core := client.CoreV1()
	return newFactory(leading, func(fwk.Handle) (clients, error) {
		return clients{
			Clients: quota.Clients{Reads: client, Quotas: quotas, Conditions: core, Events: core},
			limiter: limiter, bindings: bindings, outcomes: core,
		}, nil
	})
}
