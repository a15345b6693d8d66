package descheduler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
)

var errLostLease = errors.New("lost the leader's lease")

// lead runs the controller and the stock plugins while this process is the leader. The
// work ends the moment that the lease cannot be renewed. At a shutdown the lease is
// renewed until the work has stopped, as the last Events could not be written without it.
func (r *runner) lead(ctx context.Context) error {
	client, config := r.clients.election, r.server.LeaderElection
	hostname, _ := os.Hostname() // The UUID makes the identity unique without it.
	lock, err := resourcelock.New(config.ResourceLock, config.ResourceNamespace, config.ResourceName, client.CoreV1(), client.CoordinationV1(),
		resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())})
	if err != nil {
		return fmt.Errorf("--leader-elect-resource-lock: %w", err)
	}
	var failures failureRun
	var reportOnce sync.Once
	var firstRead sync.Once
	read := func(record *resourcelock.LeaderElectionRecord) {
		firstRead.Do(func() {
			if since, vanished := vanishedAt(record, time.Now()); vanished && r.watcher != nil {
				r.watcher.AssumeOutageSince(since)
			}
		})
	}
	lock = observedLock{Interface: lock, read: read, failed: func(err error) {
		failures.add(time.Now())
		if apicall.Persistent(err) {
			reportOnce.Do(func() { _ = r.reportStartFailure(ctx, fmt.Errorf("electing a leader: %w", err)) }) // The elector logs it.
		}
	}}
	lock = r.clients.guard.Track(lock, config.RenewDeadline.Duration)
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

	electing, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(electing)
	}()
	lost := false
	select {
	case <-ctx.Done():
	case term := <-leading:
		r.afterOutage = failures.wasOutage(time.Now(), 2*config.LeaseDuration.Duration)
		working, stopWorking := context.WithCancel(ctx)
		defer stopWorking()
		context.AfterFunc(term, stopWorking)
		err = r.forever(working)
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

// failureRun is the last series of the election's requests that have failed.
type failureRun struct {
	mu          sync.Mutex
	first, last time.Time
}

func (f *failureRun) add(now time.Time) {
	// That is more than a request's time-out and the pause before the next.
	const longestPause = 10 * time.Second
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Sub(f.last) > longestPause {
		f.first = now
	}
	f.last = now
}

// wasOutage reports whether the failures ended within that time, and went on for long. A request or two that fail are no outage.
func (f *failureRun) wasOutage(now time.Time, within time.Duration) bool {
	const shortestOutage = 5 * time.Second
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last.Sub(f.first) >= shortestOutage && now.Sub(f.last) < within
}

// vanishedAt returns since when a leader that has stopped without giving up its lease may have missed an outage.
// It may have been cut off with the nodes, and a node that failed just before had not been recorded yet.
func vanishedAt(record *resourcelock.LeaderElectionRecord, now time.Time) (since time.Time, vanished bool) {
	const overdue, untilRecorded = 5 * time.Second, 12 * time.Second
	return record.RenewTime.Add(-untilRecorded), record.HolderIdentity != "" && now.Sub(record.RenewTime.Time) > overdue
}

// observedLock shows what the elector reads, and the failures that it only logs.
type observedLock struct {
	resourcelock.Interface
	read   func(*resourcelock.LeaderElectionRecord)
	failed func(error)
}

func (l observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.read(record)
	} else if !apierrors.IsNotFound(err) {
		l.failed(err)
	}
	return record, raw, err
}

func (l observedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		l.failed(err)
	}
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
