package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const victim = "node-1"

type demo struct {
	*cluster.Cluster
	descheduler, scheduler *launch.Program
	jobs                   []*job
	timeline               timeline
}

func (d *demo) setUp(ctx context.Context) error {
	fmt.Println("Starting lifeboat-descheduler and lifeboat-scheduler, and simulated kubelets.")
	if err := errors.Join(d.addNode(ctx, victim), d.addNode(ctx, "node-2"), d.startPrograms(ctx)); err != nil {
		return err
	}
	fmt.Printf("Starting four Flink-shaped jobs. Each has %d TaskManagers, one of them on %s.\n", taskManagers, victim)
	d.jobs = []*job{
		{name: "no-quota", quotaKind: noQuota, heartbeat: usualHeartbeat},
		{name: "no-help", quotaKind: nativeQuota, heartbeat: usualHeartbeat},
		{name: "descheduler", quotaKind: nativeQuota, heartbeat: usualHeartbeat, helper: d.descheduler},
		{name: "scheduler", quotaKind: schedulingQuota, heartbeat: tunedHeartbeat, helper: d.scheduler},
	}
	for _, j := range d.jobs {
		if err := d.startJob(ctx, j); err != nil {
			return err
		}
	}
	for _, j := range d.jobs {
		if err := j.waitRunning(ctx); err != nil {
			return err
		}
	}
	// The spare comes last, so that no job starts on it.
	return d.addNode(ctx, "node-3")
}

func (d *demo) addNode(ctx context.Context, name string) error {
	_, err := d.AddNode(ctx, name, nil, nil)
	return err
}

// killNode returns when every job has recovered, or at the limit.
func (d *demo) killNode(ctx context.Context) error {
	if err := d.timeline.follow(ctx, d.Client); err != nil {
		return err
	}
	fmt.Println()
	d.Kubelet(victim).Kill()
	death := d.timeline.start()
	d.timeline.printf(victim, "loses power; watching for %v", limit)

	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Reaching the limit is a result, not an error.
	_ = cluster.Eventually(limited, "all jobs to recover", func(context.Context) (bool, error) {
		return d.noteRecoveries(death), nil
	})
	return ctx.Err()
}

// noteRecoveries reports whether all jobs have recovered.
func (d *demo) noteRecoveries(death time.Time) bool {
	all := true
	for _, j := range d.jobs {
		if j.recovery == 0 && j.whole() {
			j.recovery = time.Since(death)
			d.timeline.printf(j.name, "RECOVERED: all TaskManagers run")
		}
		all = all && j.recovery > 0
	}
	return all
}

// check fails the demo if Lifeboat did not do its job.
func (d *demo) check() error {
	for _, j := range d.jobs {
		if j.helper != nil && j.recovery == 0 {
			return fmt.Errorf("%s did not recover its job. It said:\n%s", j.helper.Name(), j.helper.Tail(20))
		}
	}
	return nil
}
