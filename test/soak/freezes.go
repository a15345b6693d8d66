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

// freeze is one stop of the leading scheduler, in a burst of bindings.
type freeze struct {
	// From begin to takeover, no scheduler was at work.
	begin, takeover time.Time
	// unbound is how many pods of the burst the leader had yet to bind.
	unbound int
}

// freezeLeaders keeps to the first third of the run. Each freeze ends a process,
// and a leak would show only in one that lives for long.
func (s *soak) freezeLeaders(ctx context.Context) error {
	random := rand.New(rand.NewPCG(s.seed, nodeCount))
	for at := freezePeriod / 2; at < s.duration/3; at += freezePeriod {
		if err := cluster.SleepUntil(ctx, s.started.Add(at)); err != nil {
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
	f := freeze{begin: time.Now()}
	if err := errors.Join(s.leader.Signal(syscall.SIGSTOP), <-created); err != nil {
		return err
	}
	f.unbound = burstSize - s.countBurstBound()
	log.Printf("The leader is frozen, with %d pods unbound", f.unbound)

	if err := errors.Join(s.createBurst(ctx, f.unbound, urgent), s.waitElected(ctx, s.standby)); err != nil {
		return err
	}
	f.takeover = time.Now()
	s.freezes = append(s.freezes, f)
	if err := s.waitBurstBound(ctx, s.standby, burstSize); err != nil {
		return err
	}

	log.Print("The standby has filled the quota, and the former leader thaws")
	if err := s.leader.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	return s.replaceDeposed(ctx, s.leader.Process)
}

// timeWithLeader returns how much of the time between two moments a scheduler was at work.
func timeWithLeader(from, to time.Time, freezes []freeze) time.Duration {
	length := to.Sub(from)
	for _, f := range freezes {
		overlap := min(f.takeover.Sub(from), to.Sub(from)) - max(f.begin.Sub(from), 0)
		length -= max(overlap, 0)
	}
	return length
}
