package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"syscall"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

// The descheduler logs these once it has connected to the machines, and once it leads.
const (
	probingLine = "Probing the nodes' machines"
	leadingLine = "Watching for down nodes"
)

// term is one descheduler's time as the leader.
type term struct {
	// From is when the one before it ended. Probing is since when it had probed by then, as the standby.
	From, Probing time.Time
}

// startDeschedulers starts one replica after the other, so that it is known which leads.
func (s *soak) startDeschedulers(ctx context.Context) (err error) {
	if s.deschedulerKubeconfig, err = s.authorizeDescheduler(ctx); err != nil {
		return err
	}
	if err := s.startStandbyDescheduler(ctx); err != nil {
		return err
	}
	return s.promoteStandbyDescheduler(ctx)
}

func (s *soak) startStandbyDescheduler(ctx context.Context) (err error) {
	if s.standbyDescheduler, err = s.startDescheduler(); err != nil {
		return err
	}
	err = s.standbyDescheduler.WaitOutput(ctx, probingLine)
	s.standbyProbing = time.Now()
	return err
}

// promoteStandbyDescheduler is for when there is no leader.
func (s *soak) promoteStandbyDescheduler(ctx context.Context) error {
	began := time.Now()
	s.descheduler = s.standbyDescheduler
	s.notes.Terms = append(s.notes.Terms, term{From: began, Probing: s.standbyProbing})
	if err := s.descheduler.WaitOutput(ctx, leadingLine); err != nil {
		return err
	}
	s.notes.Away = append(s.notes.Away, stretch{From: began, To: time.Now()})
	return s.startStandbyDescheduler(ctx)
}

// killDeschedulers keeps to the first third of the run, as freezeLeaders does.
func (s *soak) killDeschedulers(ctx context.Context) error {
	random := rand.New(rand.NewPCG(s.seed, killStream))
	for at := seconds(random, 10, 25); at < s.duration/3; at += seconds(random, 30, 60) {
		if err := cluster.SleepUntil(ctx, s.notes.Started.Add(at)); err != nil {
			return err
		}
		log.Print("The leading descheduler is killed")
		s.descheduler.Kill()
		if err := s.promoteStandbyDescheduler(ctx); err != nil {
			return err
		}
	}
	return nil
}

// pauseDescheduler stops the leader now and then until the run ends, but never for so long that it loses its Lease.
func (s *soak) pauseDescheduler(ctx context.Context) error {
	random := rand.New(rand.NewPCG(s.seed, pauseStream))
	for {
		at, length := time.Now().Add(seconds(random, 5, 25)), seconds(random, 0.5, 5.5)
		if at.Add(length).After(s.notes.Started.Add(s.duration)) {
			return nil
		}
		if err := cluster.SleepUntil(ctx, at); err != nil {
			return err
		}
		log.Printf("The descheduler is paused, for %v", length.Round(100*time.Millisecond))
		err := errors.Join(s.descheduler.Signal(syscall.SIGSTOP), cluster.SleepUntil(ctx, at.Add(length)), s.descheduler.Signal(syscall.SIGCONT))
		if err != nil {
			return err
		}
		s.notes.Away = append(s.notes.Away, stretch{From: at, To: time.Now()})
	}
}

// probingSince returns since when the descheduler that led at t had probed the machines.
func (n notes) probingSince(t time.Time) (since time.Time) {
	for _, term := range n.Terms {
		if !term.From.After(t) {
			since = term.Probing
		}
	}
	return since
}

// atWork returns for how much of a time a descheduler led, and was not paused.
func (n notes) atWork(from, to time.Time) time.Duration {
	length := to.Sub(from)
	for _, away := range n.Away {
		length -= away.overlap(from, to)
	}
	return length
}
