package main

import (
	"context"
	_ "embed"
	"time"

	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/launch"
)

// silentAfter is 15 s by default, shortened in step with the cluster's timers.
const silentAfter = 3 * time.Second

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
