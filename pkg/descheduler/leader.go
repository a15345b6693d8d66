package descheduler

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	componentbaseconfig "k8s.io/component-base/config"
	"k8s.io/klog/v2"
)

var errLostLease = errors.New("lost the leader's lease")

// lead runs work while this process holds the lease. The work's context ends the
// moment that the lease cannot be renewed, and the lease is given up only after
// the work has stopped.
func lead(ctx context.Context, client kubernetes.Interface, config componentbaseconfig.LeaderElectionConfiguration, work func(context.Context) error) error {
	hostname, _ := os.Hostname() // The UUID makes the identity unique without it.
	lock, err := resourcelock.New(config.ResourceLock, config.ResourceNamespace, config.ResourceName, client.CoreV1(), client.CoordinationV1(),
		resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())})
	if err != nil {
		return fmt.Errorf("--leader-elect-resource-lock: %w", err)
	}
	leading := make(chan context.Context, 1)
	// ReleaseOnCancel is left off: it would keep the leader's context alive while it tries to release.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:          name,
		Lock:          lock,
		LeaseDuration: config.LeaseDuration.Duration,
		RenewDeadline: config.RenewDeadline.Duration,
		RetryPeriod:   config.RetryPeriod.Duration,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { leading <- ctx },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}

	electing, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(electing)
	}()
	lost := false
	select {
	case <-ctx.Done():
	case term := <-leading:
		err = work(term)
		lost = term.Err() != nil && ctx.Err() == nil
	}
	stop()
	<-stopped
	if lost {
		return errLostLease
	}
	release(context.WithoutCancel(ctx), lock)
	return err
}

// release spares the next leader the wait for the lease to run out.
func release(ctx context.Context, lock resourcelock.Interface) {
	record, _, err := lock.Get(ctx)
	if err != nil || record.HolderIdentity != lock.Identity() {
		return
	}
	record.HolderIdentity, record.LeaseDurationSeconds = "", 1
	if err := lock.Update(ctx, *record); err != nil {
		klog.FromContext(ctx).Error(err, "Could not give up the lease, which will run out instead")
	}
}
