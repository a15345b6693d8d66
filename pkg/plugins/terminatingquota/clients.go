package terminatingquota

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/metrics"
	"k8s.io/client-go/util/flowcontrol"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota"
)

// clients are all the plugin's ways to the API server.
type clients struct {
	quota.Clients
	// limiter is the scheduler's own request limit, which bindings share with its other requests.
	limiter flowcontrol.RateLimiter
	// server labels the time spent in that limiter.
	server url.URL
	// bindings neither waits nor retries, so that a request leaves right after its check.
	bindings coreclient.PodsGetter
	// outcomes is for finding out what has become of a binding that failed.
	outcomes coreclient.PodsGetter
}

func newClients(handle fwk.Handle) (clients, error) {
	config := rest.AddUserAgent(rest.CopyConfig(handle.KubeConfig()), Name)
	shared, sharedErr := quota.NewClients(config)
	outcomes, outcomesErr := coreclient.NewForConfig(config)

	config = rest.AddUserAgent(rest.CopyConfig(handle.KubeConfig()), "scheduler")
	config.QPS, config.RateLimiter = -1, nil
	config.Wrap(apicall.WithoutRetries)
	bindings, bindingsErr := coreclient.NewForConfig(config)

	stock := handle.ClientSet().CoreV1().RESTClient()
	limiter := stock.GetRateLimiter()
	if limiter == nil {
		limiter = flowcontrol.NewFakeAlwaysRateLimiter() // The scheduler has no limit.
	}
	return clients{Clients: shared, limiter: limiter, server: *stock.Post().URL(), bindings: bindings, outcomes: outcomes}, errors.Join(sharedErr, outcomesErr, bindingsErr)
}

// awaitLimiter waits for a binding's turn, and reports that wait as a client would.
func (c *clients) awaitLimiter(ctx context.Context) error {
	start := time.Now()
	err := c.limiter.Wait(ctx)
	metrics.RateLimiterLatency.Observe(ctx, http.MethodPost, c.server, time.Since(start))
	return err
}
