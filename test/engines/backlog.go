package main

import (
	"context"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	backlogJobs = 20
	// controlLimit is well past the time that a replacement takes when the room is kept for it.
	controlLimit = time.Minute
)

// backlog says whether Jobs wait for the job's SchedulingQuota. Each of their
// pods would just fit into the room of a lost worker.
type backlog int

const (
	noBacklog backlog = iota
	// keptOut must never get that room.
	keptOut
	// letIn is the control. Its quota has reserveFor: 0s, so it must get the room.
	letIn
)

// startBacklog is for a job that has filled its quota. The backlog is thus older than any replacement.
func (j *job) startBacklog(ctx context.Context) error {
	if j.backlog == noBacklog {
		return nil
	}
	if j.backlog == letIn {
		_, err := j.bed.Kubectl(ctx, "patch", "--namespace", j.name, "--filename", j.bed.example(j.quota),
			"--type=merge", `--patch={"spec": {"reserveFor": "0s"}}`)
		if err != nil {
			return err
		}
	}
	if err := j.bed.CreateBacklog(ctx, j.name, backlogJobs, cluster.WithNodeSelector(cluster.Zone(j.name))); err != nil {
		return err
	}
	bound, err := j.countBacklogBound(ctx)
	if err == nil && bound > 0 {
		err = fmt.Errorf("%d pods of the backlog were bound before any node died", bound)
	}
	return err
}

// countBacklogBound counts all that have ever been bound, as these pods never finish.
func (j *job) countBacklogBound(ctx context.Context) (bound int, err error) {
	pods, err := j.bed.Backlog(ctx, j.name)
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			bound++
		}
	}
	return bound, err
}
