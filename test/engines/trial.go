package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// trial is one node's death. Its times count from that moment.
type trial struct {
	// Unknown and Tainted are when the node turned Unknown and got its NoExecute taint.
	Unknown seconds `json:"unknown"`
	Tainted seconds `json:"tainted"`
	// FirstBound is when a replacement was first bound to a live node. Flink may
	// give that one back while its job restarts, so Bound is the time of the
	// replacement that took the tasks over.
	FirstBound seconds `json:"firstBound"`
	Bound      seconds `json:"bound"`
	// Running is when all tasks ran again. It includes the start of a JVM.
	Running         seconds `json:"running"`
	CountedFailures int     `json:"countedFailures"`
	// BacklogBound is how many pods of the backlog had been bound by the end.
	BacklogBound int `json:"backlogBound,omitempty"`
	// Load is the machine's one-minute load average at the end.
	Load float64 `json:"load"`
}

func (j *job) runTrials(ctx context.Context, repeats int, limit time.Duration) (result, error) {
	r := result{Scenario: j.name, Peer: j.peer, stuck: j.stuck, backlog: j.backlog}
	if j.backlog == letIn {
		repeats, limit = 1, min(limit, controlLimit)
		r.LimitSeconds = limit.Seconds()
	}
	for i := range repeats {
		t, err := j.runTrial(ctx, limit)
		if err != nil {
			return r, fmt.Errorf("%s: %w", j.name, err)
		}
		log.Printf("%s %d/%d: Unknown %v, bound %v, running %v", j.name, i+1, repeats, t.Unknown, t.Bound, t.Running)
		r.Trials = append(r.Trials, t)
		if t.BacklogBound > 0 {
			break // The job will never be whole again.
		}
	}
	return r, nil
}

// runTrial ends by swapping the dead node for a new one, which frees even a job
// that is stuck, ready for the next trial.
func (j *job) runTrial(ctx context.Context, limit time.Duration) (trial, error) {
	victim, err := j.chooseVictim(ctx)
	if err != nil {
		return trial{}, err
	}
	t, err := j.killAndWatch(ctx, victim, limit)
	if err != nil {
		return t, err
	}
	if err := errors.Join(victim.Remove(ctx), j.addNode(ctx)); err != nil {
		return t, err
	}
	t.BacklogBound, err = j.countBacklogBound(ctx)
	return t, err
}

func (j *job) chooseVictim(ctx context.Context) (*cluster.Kubelet, error) {
	pods, err := j.waitBusy(ctx)
	if err != nil {
		return nil, err
	}
	if err := j.engine.settle(ctx, j); err != nil {
		return nil, err
	}
	// Every time-out counts from the last heartbeat, so the moment of death must
	// not be tied to the previous recovery.
	select {
	case <-time.After(rand.N(j.bed.Timers.LeaseRenewal)):
		return j.bed.Kubelet(pods[0].Spec.NodeName), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (j *job) killAndWatch(ctx context.Context, victim *cluster.Kubelet, limit time.Duration) (trial, error) {
	observing, stop := context.WithCancel(ctx)
	defer stop()
	seen, err := j.observe(observing, victim.Name)
	if err != nil {
		return trial{}, err
	}
	failuresBefore := j.engine.countedFailures(j)

	victim.Kill()
	death := time.Now()
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var pods []*corev1.Pod
	err = j.poll(limited, "the recovery", func(ctx context.Context) (err error) {
		if seen.firstBound.time().IsZero() {
			return errors.New("no replacement is bound")
		}
		pods, err = j.busy(ctx)
		return err
	})
	var running time.Time
	if err == nil {
		running = time.Now()
	} else if !errors.Is(limited.Err(), context.DeadlineExceeded) {
		return trial{}, err
	}
	return trial{
		Unknown:         between(death, seen.unknown.time()),
		Tainted:         between(death, seen.tainted.time()),
		FirstBound:      between(death, seen.firstBound.time()),
		Bound:           between(death, seen.lastBound(pods)),
		Running:         between(death, running),
		CountedFailures: j.engine.countedFailures(j) - failuresBefore,
		Load:            loadAverage(),
	}, nil
}
