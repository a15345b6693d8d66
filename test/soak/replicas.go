package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1alpha1 "k8s.io/component-base/config/v1alpha1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// leaderElection has a shorter Lease than the default, as the nodes have shorter timers.
var leaderElection = configv1alpha1.LeaderElectionConfiguration{
	LeaderElect:   ptr.To(true),
	LeaseDuration: metav1.Duration{Duration: 10 * time.Second},
	RenewDeadline: metav1.Duration{Duration: 8 * time.Second},
	RetryPeriod:   metav1.Duration{Duration: time.Second},
}

// exitPatience is how long a deposed leader may take to exit.
const exitPatience = 30 * time.Second

// startSchedulers starts one replica after the other, so that it is known which leads.
func (s *soak) startSchedulers(ctx context.Context) (err error) {
	if s.leader, err = s.startScheduler(ctx); err != nil {
		return err
	}
	if err := s.waitElected(ctx, s.leader); err != nil {
		return err
	}
	s.standby, err = s.startScheduler(ctx)
	return err
}

func (s *soak) startScheduler(ctx context.Context) (*program, error) {
	p, err := s.newProgram(launch.Scheduler{SilentAfter: ptr.To(s.settings().silentAfter), LeaderElection: leaderElection, Serve: true}.Start(s.Cluster))
	if err != nil {
		return nil, err
	}
	return p, p.WaitUntil(ctx, "a scheduler to be ready", func(ctx context.Context) (bool, error) {
		_, err := p.Get(ctx, "/readyz")
		return true, err
	})
}

// waitElected waits until the Lease has a new holder. The candidate must be the only replica that could take it.
func (s *soak) waitElected(ctx context.Context, candidate *program) error {
	previous := s.leaseHolder
	return candidate.WaitUntil(ctx, "a new leader", func(ctx context.Context) (bool, error) {
		lease, err := s.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, schedulerName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		s.leaseHolder = ptr.Deref(lease.Spec.HolderIdentity, previous)
		return s.leaseHolder != previous, nil
	})
}

// replaceDeposed waits until the former leader has exited by itself, and starts a
// new standby, as a kubelet would restart its container.
func (s *soak) replaceDeposed(ctx context.Context, deposed *cluster.Process) (err error) {
	exiting, cancel := context.WithTimeout(ctx, exitPatience)
	defer cancel()
	if _, err := deposed.Wait(exiting); err != nil {
		return fmt.Errorf("the deposed leader: %w\n%s", err, deposed.Tail(20))
	}
	s.leader = s.standby
	s.standby, err = s.startScheduler(ctx)
	return err
}
