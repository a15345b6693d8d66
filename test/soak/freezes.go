package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"syscall"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

const freezePeriod = 30 * time.Second

// freezeLeaders keeps to the first third of the run. Each freeze ends a process,
// and a leak would show only in one that lives for long.
func (s *soak) freezeLeaders(ctx context.Context) error {
	random := rand.New(rand.NewPCG(s.seed, freezeStream))
	for at := freezePeriod / 2; at < s.duration/3; at += freezePeriod {
		if err := cluster.SleepUntil(ctx, s.notes.Started.Add(at)); err != nil {
			return err
		}
		if err := s.freezeLeader(ctx, 1+random.IntN(burstSize/2)); err != nil {
			return fmt.Errorf("freezing the leader: %w", err)
		}
		if err := s.clearBurst(ctx); err != nil {
			return err
		}
	}
	return nil
}

// freezeLeader stops the leader once it has bound some pods of a burst that just
// fits their quota. It thaws when the standby has given the remaining room to more
// urgent pods, so any binding that it still sends passes the limit.
func (s *soak) freezeLeader(ctx context.Context, boundFirst int) error {
	urgent, err := s.Urgent(ctx)
	if err != nil {
		return err
	}
	created := make(chan error, 1)
	go func() { created <- s.createBurst(ctx, burstSize) }()
	if err := s.waitBurstBound(ctx, s.leader, boundFirst); err != nil {
		return err
	}
	if err := errors.Join(s.leader.Signal(syscall.SIGSTOP), <-created); err != nil {
		return err
	}
	unbound := burstSize - s.countBurstBound()
	log.Printf("The leader is frozen, with %d pods unbound", unbound)

	if err := errors.Join(s.createBurst(ctx, unbound, urgent), s.waitElected(ctx, s.standby)); err != nil {
		return err
	}
	s.notes.LeftUnbound += unbound
	if err := s.waitBurstBound(ctx, s.standby, burstSize); err != nil {
		return err
	}

	log.Print("The standby has filled the quota, and the former leader thaws")
	if err := s.leader.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	return s.replaceDeposed(ctx, s.leader.Process)
}
