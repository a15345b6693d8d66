package descheduler

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // Requests and leader election.
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"
	"sigs.k8s.io/descheduler/metrics"
	"sigs.k8s.io/descheduler/pkg/tracing"
)

// serve starts upstream's health, metrics and tracing, and returns how to stop them.
func serve(ctx context.Context, server *options.DeschedulerServer) (stop func(), err error) {
	if err := server.Apply(); err != nil {
		return nil, err
	}
	metrics.Register()
	t := server.Tracing
	if err := tracing.NewTracerProvider(ctx, t.CollectorEndpoint, t.TransportCert, t.ServiceName, t.ServiceNamespace, t.SampleRate, t.FallbackToNoOpProviderOnError); err != nil {
		return nil, fmt.Errorf("setting up tracing: %w", err)
	}

	done := make(chan struct{})
	if server.SecureServingInfo != nil {
		handler := mux.NewPathRecorderMux(name)
		healthz.InstallHandler(handler, healthz.PingHealthz)
		if !server.DisableMetrics {
			handler.Handle("/metrics", legacyregistry.Handler())
		}
		if _, _, err := server.SecureServingInfo.Serve(handler, 0, done); err != nil {
			return nil, fmt.Errorf("serving health and metrics: %w", err)
		}
	}
	return func() {
		close(done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = tracing.Shutdown(ctx) // It logs its own failure.
	}, nil
}
