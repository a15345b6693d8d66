package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/stats"
)

// trial is one node's death. Its times count from that moment.
type trial struct {
	// Unknown and Tainted are when the node turned Unknown and got its NoExecute taint, if that
	// was before the trial ended. Only a scenario with untilUnknown waits for the first, and none for the second.
	Unknown stats.Seconds `json:"unknown"`
	Tainted stats.Seconds `json:"tainted"`
	// FirstBound is when a replacement was first bound to a live node. Flink may
	// give that one back while its job restarts, so Bound is the time of the
	// replacement that took the tasks over.
	FirstBound stats.Seconds `json:"firstBound"`
	Bound      stats.Seconds `json:"bound"`
	// Running is when all tasks ran again. It includes the start of a JVM.
	Running         stats.Seconds `json:"running"`
	CountedFailures int           `json:"countedFailures"`
	// Checkpoint is one that Flink had completed before the death, and Restored the one that it resumed from.
	Checkpoint int `json:"checkpoint,omitempty"`
	Restored   int `json:"restored,omitempty"`
	// BacklogBound is how many pods of the backlog had been bound by the end.
	BacklogBound int `json:"backlogBound,omitempty"`
	// Load is the machine's one-minute load average when all tasks ran, or at the limit.
	Load float64 `json:"load"`
}

// loss is a trial up to the job's recovery, or its limit.
type loss struct {
	// recovered is zero if the job did not recover.
	death, recovered time.Time
	checkpoint       int
	load             float64
	// workers are those that ran the tasks after the recovery.
	workers []*corev1.Pod
	seen    *observations
}

// loseNode kills a node of the job at the given time, and waits until all tasks run again.
// The observations go on until the context ends.
func (j *job) loseNode(ctx context.Context, at time.Time, limit time.Duration) (loss, error) {
	if err := cluster.SleepUntil(ctx, at); err != nil {
		return loss{}, err
	}
	before, err := j.engine.settle(ctx, j)
	if err != nil {
		return loss{}, err
	}
	victim, err := j.chooseVictim(ctx)
	if err != nil {
		return loss{}, err
	}
	seen, err := j.observe(ctx, victim.Name)
	if err != nil {
		return loss{}, err
	}

	victim.Kill()
	l := loss{death: time.Now(), checkpoint: before.completed, seen: seen}
	log.Printf("%s: a node has died", j.name)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = j.poll(limited, "the recovery", func(ctx context.Context) (err error) {
		if seen.firstBound.time().IsZero() {
			return errors.New("no replacement is bound")
		}
		l.workers, err = j.busy(ctx)
		return err
	})
	if err == nil {
		l.recovered = time.Now()
	} else if !errors.Is(limited.Err(), context.DeadlineExceeded) {
		return loss{}, err
	}
	l.load = loadAverage()
	return l, nil
}

// finishTrial waits for what comes after the recovery.
func (j *job) finishTrial(ctx context.Context, l loss) (t trial, err error) {
	t = trial{Running: between(l.death, l.recovered), Checkpoint: l.checkpoint, Load: l.load}
	if t.Running.Happened() {
		after, err := j.engine.settle(ctx, j)
		if err != nil {
			return t, err
		}
		t.Restored = after.restored
	}
	if j.untilUnknown {
		err := j.poll(ctx, "the node to turn Unknown", func(context.Context) error {
			if l.seen.unknown.time().IsZero() {
				return errors.New("it is still Ready")
			}
			return nil
		})
		if err != nil {
			return t, err
		}
	}
	t.Unknown, t.Tainted = between(l.death, l.seen.unknown.time()), between(l.death, l.seen.tainted.time())
	t.FirstBound, t.Bound = between(l.death, l.seen.firstBound.time()), between(l.death, l.seen.lastBound(j.atStake(l.workers)))
	t.CountedFailures = j.engine.countedFailures(j)
	t.BacklogBound, err = j.countBacklogBound(ctx)
	return t, err
}

func (j *job) chooseVictim(ctx context.Context) (*cluster.Kubelet, error) {
	pods, err := j.waitBusy(ctx)
	if err != nil {
		return nil, err
	}
	victim := j.bed.Kubelet(j.atStake(pods)[0].Spec.NodeName)
	if running := len(victim.Running()); running != 1 {
		return nil, fmt.Errorf("node %s runs %d pods; the job is to lose one", victim.Name, running)
	}
	return victim, nil
}

// atStake returns the pods of which the job loses one: these workers, or its master.
func (j *job) atStake(workers []*corev1.Pod) []*corev1.Pod {
	if j.losesMaster {
		return []*corev1.Pod{j.masterPod}
	}
	return workers
}
