package main

import (
	"context"
	_ "embed"
	"time"

	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/launch"
)

// These are shortened in step with the cluster's timers.
const (
	// unansweredAfter is the descheduler's, as in policy.yaml.
	unansweredAfter = 3 * time.Second
	// silentAfter is the scheduler's.
	silentAfter = 3 * time.Second
)

//go:embed policy.yaml
var policy string

func (d *demo) startPrograms(ctx context.Context) (err error) {
	if d.descheduler, err = (launch.Descheduler{Policy: policy, Interval: 5 * time.Minute}).Start(d.Cluster); err != nil {
		return err
	}
	if err := d.Apply(ctx, "manifests/crd"); err != nil {
		return err
	}
	d.scheduler, err = launch.Scheduler{SilentAfter: ptr.To(silentAfter)}.Start(d.Cluster)
	return err
}
