package policy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned"
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"
	"sigs.k8s.io/descheduler/pkg/api"
	"sigs.k8s.io/descheduler/pkg/descheduler"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// RunStock hands the stock plugins, if there are any, to upstream's loop.
func (l *Loaded) RunStock(ctx context.Context, server options.DeschedulerServer, config *rest.Config) error {
	stock := l.stock()
	if len(stock.Profiles) == 0 {
		return nil
	}
	// Upstream waits for its caches for ever, which a single run must not.
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if server.DeschedulingInterval == 0 {
		client, err := kubernetes.NewForConfig(config)
		if err == nil {
			err = probe(apicall.Caller{}, client.CoreV1().Pods(metav1.NamespaceAll).List)(ctx)
		}
		if err != nil {
			return fmt.Errorf("listing pods for the stock plugins: %w", err)
		}
		config = rest.CopyConfig(config)
		config.Wrap(abortOnFailedReads(abort))
	}

	var err error
	if server.Client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if needsMetricsAPI(stock) {
		if server.MetricsClient, err = metricsclient.NewForConfig(config); err != nil {
			return err
		}
	}
	if server.DryRun {
		watch.DefaultChanSize = 100_000 // Upstream's fake client panics when a watcher falls behind.
	}
	if err := descheduler.RunDeschedulerStrategies(running, &server, stock, policyv1.SchemeGroupVersion.String()); err != nil {
		return fmt.Errorf("running the stock plugins: %w", err)
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func needsMetricsAPI(policy *api.DeschedulerPolicy) bool {
	return policy.MetricsCollector != nil && policy.MetricsCollector.Enabled ||
		slices.ContainsFunc(policy.MetricsProviders, func(p api.MetricsProvider) bool { return p.Source == api.KubernetesMetrics })
}

// abortOnFailedReads calls abort when a request goes unanswered, a read is denied,
// or one kind of read keeps failing.
func abortOnFailedReads(abort context.CancelCauseFunc) func(http.RoundTripper) http.RoundTripper {
	const tolerated = 4
	var mu sync.Mutex
	failures := map[string]int{}
	return func(next http.RoundTripper) http.RoundTripper {
		return apicall.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
			unanswered := time.AfterFunc(apicall.StallTimeout, func() { abort(apicall.ErrStalled) })
			response, err := next.RoundTrip(request)
			unanswered.Stop()
			// An informer falls back on a list when the API server cannot stream one.
			streamsList := request.URL.Query().Has("sendInitialEvents")
			if request.Method != http.MethodGet || request.Context().Err() != nil || streamsList && err == nil && response.StatusCode < http.StatusTooManyRequests {
				return response, err
			}
			failure := err
			if err == nil && response.StatusCode >= http.StatusUnauthorized && response.StatusCode != http.StatusNotFound {
				failure = apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, schema.GroupResource{}, "", response.Status, 0, false)
			}
			mu.Lock()
			defer mu.Unlock()
			if failures[request.URL.Path]++; failure == nil {
				delete(failures, request.URL.Path)
			} else if apicall.Persistent(failure) || failures[request.URL.Path] > tolerated {
				abort(fmt.Errorf("reading %s for the stock plugins: %w", request.URL.Path, failure))
			}
			return response, err
		})
	}
}
