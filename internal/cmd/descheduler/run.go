package descheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"
	"sigs.k8s.io/descheduler/pkg/api"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/internal/profiles"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

// runner is a configured descheduler.
type runner struct {
	server  *options.DeschedulerServer
	clients *clients
	// ours and stock are the two parts of the policy.
	ours, stock *api.DeschedulerPolicy
	// afterOutage is set if this process became leader just after it could not reach the API server.
	afterOutage bool
}

func run(ctx context.Context, server *options.DeschedulerServer) error {
	parsed, err := policy.ReadFile(server.PolicyConfigFile)
	if err != nil {
		return err
	}
	if !parsed.Recovers() {
		klog.FromContext(ctx).Info("No profile enables " + notreadynodes.PluginName + ", so no pod will be recovered")
	}
	r := &runner{server: server}
	if r.clients, err = newClients(server); err != nil {
		return err
	}
	if r.ours, r.stock, err = parsed.Load(r.clients.brief); err != nil {
		return err
	}
	stopServing, err := serve(ctx, server)
	if err != nil {
		return err
	}
	defer stopServing()

	switch {
	case server.DeschedulingInterval == 0:
		return r.once(ctx)
	case server.LeaderElection.LeaderElect && !server.DryRun:
		return r.lead(ctx)
	}
	return r.forever(ctx)
}

// once makes one pass beside one cycle of the stock plugins, which touch only Ready nodes.
func (r *runner) once(ctx context.Context) error {
	stock := make(chan error, 1)
	go func() { stock <- r.runStock(ctx) }()
	if err := errors.Join(r.recoverOnce(ctx), <-stock); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func (r *runner) recoverOnce(ctx context.Context) error {
	dog := newWatchdog()
	caller := apicall.Caller{Limiter: r.clients.limiter, Succeeded: dog.feed}
	preview := newDryRun(klog.FromContext(ctx))
	plugins, err := r.build(ctx, profiles.Options{Caller: caller, Source: plan.Live{Client: r.clients.plugin, Caller: caller}}, preview)
	if err != nil {
		return err
	}
	ctx, stop := dog.watch(ctx)
	defer stop()
	return errors.Join(plugins.Run(ctx), preview.err())
}

// forever runs both loops until ctx ends or one of them fails.
func (r *runner) forever(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return r.runStock(running) })
	group.Go(func() error { return r.recoverForever(running) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (r *runner) recoverForever(ctx context.Context) error {
	caller := apicall.Caller{Limiter: r.clients.limiter}
	l := newLoop(r.server.DeschedulingInterval, r.server.DryRun)
	source := plan.NewWatched(plan.Live{Client: r.clients.plugin, Caller: caller}, l)
	plugins, err := r.build(ctx, profiles.Options{Caller: caller, Source: source, Loop: l, AfterOutage: r.afterOutage}, newDryRun(klog.FromContext(ctx)))
	if err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Watching for down nodes", "profiles", len(r.ours.Profiles))
	l.run(ctx, plugins, source)
	return nil
}

func (r *runner) build(ctx context.Context, options profiles.Options, preview *dryRun) (*profiles.Profiles, error) {
	options.Client, options.Clock, options.Metrics = r.clients.plugin, clock.RealClock{}, !r.server.DisableMetrics
	if r.server.DryRun {
		options.Preview = preview.print
	}
	plugins, err := profiles.New(ctx, r.ours, options)
	return plugins, r.announce(ctx, err)
}

// announce puts a lasting failure to start into an Event, and returns it.
func (r *runner) announce(ctx context.Context, err error) error {
	if !apicall.Persistent(err) || r.server.DryRun {
		return err
	}
	writer := events.NewWriter(r.clients.plugin, apicall.Caller{}, clock.RealClock{})
	writer.Add(events.Event{Subject: events.Self()}.CheckFailed(err))
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if failed := writer.Flush(ctx); failed != nil {
		return fmt.Errorf("%w (and %s)", err, text.Clean(failed.Error()))
	}
	return err
}
