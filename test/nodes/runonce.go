//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
	"lifeboat.dev/lifeboat/test/stats"
)

var runOnceKinds = []kind{
	{name: "deployment", create: createDeployment},
	{name: "deployment-schedulingquota", create: createDeployment, schedulingQuota: true},
	{name: "job", create: createJob(batchv1.TerminatingOrFailed)},
	{name: "job-replaced-once-failed", create: createJob(batchv1.Failed), exclusive: true},
	{name: "cronjob-forbid", create: createCronJob, exclusive: true},
	{name: "statefulset", create: createStatefulSet, exclusive: true},
	// The control: with nothing but its protection taken away, a StatefulSet's pod does run twice.
	{name: "statefulset-opted-in", create: createStatefulSet, pod: []cluster.PodOption{cluster.WithAnnotation("lifeboat.dev/force-remove", "true")}},
}

// fault is a way for a node to fail. Each has a victim of its name.
type fault struct {
	name    string
	inflict func(*realnode.Node) error
	// mend is nil for a node that is off. That one is fenced, and boots again once its pods have moved.
	mend func(*realnode.Node) error
}

var faults = []fault{
	{name: "powered-off", inflict: (*realnode.Node).PowerOff},
	{name: "cut-off", inflict: (*realnode.Node).CutOff, mend: (*realnode.Node).Reconnect},
	{name: "no-kubelet", inflict: stop(realnode.Kubelet), mend: start(realnode.Kubelet)},
	{name: "no-containerd", inflict: stop(realnode.Containerd), mend: start(realnode.Containerd)},
}

func stop(service realnode.Service) func(*realnode.Node) error {
	return func(node *realnode.Node) error { return node.Stop(service) }
}

func start(service realnode.Service) func(*realnode.Node) error {
	return func(node *realnode.Node) error { return node.Start(service) }
}

// hastyValues have no timers, so only the rules keep an exclusive pod.
const hastyValues = `deschedulerPolicy={"profiles": [{"name": "hasty",
  "pluginConfig": [
    {"name": "DefaultEvictor", "args": {"podProtections": {"defaultDisabled": ["PodsWithLocalStorage"]}}},
    {"name": "RemovePodsFromNotReadyNodes", "args": {"evictAfter": "0s", "forceRemoveAfter": "0s", "forceRemove": %q}}],
  "plugins": {"deschedule": {"enabled": ["RemovePodsFromNotReadyNodes"]}}}]}`

// outage is when one fault began, and when the node was repaired or fenced.
type outage struct{ began, mended time.Time }

// runOnce inflicts all faults at once, and shows that no exclusive pod ever runs beside its replacement.
func runOnce(ctx context.Context, o options, report *log.Logger) error {
	var victims []string
	for _, f := range faults {
		victims = append(victims, f.name)
	}
	mode := "Replaceable"
	if o.loosen {
		mode = "All"
	}
	return withTestbed(ctx, o.logDir, newLayout(victims...), []string{"--set=kind=Deployment", "--set-json", fmt.Sprintf(hastyValues, mode)}, func(b *testbed) error {
		log.Print("Starting the workloads")
		workloads, err := b.startWorkloads(ctx, victims, runOnceKinds...)
		if err != nil {
			return err
		}
		outages := make([]outage, len(faults))
		group, ctx := errgroup.WithContext(ctx)
		for i, f := range faults {
			group.Go(func() (err error) {
				outages[i], err = b.endure(ctx, f, workloads[f.name])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return judgeRunOnce(outages, workloads, report)
	})
}

func (b *testbed) endure(ctx context.Context, f fault, workloads []workload) (o outage, err error) {
	node := b.nodes[f.name]
	log.Printf("%s: the node fails", f.name)
	if o.began, err = time.Now(), f.inflict(node); err != nil {
		return o, err
	}
	for _, w := range workloads {
		if err := b.waitMovedOrHeld(ctx, w); err != nil {
			return o, err
		}
	}
	// A second copy of an exclusive pod gets as long again as a Job takes to replace one.
	if err := cluster.SleepUntil(ctx, time.Now().Add(15*time.Second)); err != nil {
		return o, err
	}

	if o.mended = time.Now(); f.mend != nil {
		log.Printf("%s: the node is repaired", f.name)
		err = f.mend(node)
	} else {
		log.Printf("%s: the node is fenced", f.name)
		err = b.fenceAndBoot(ctx, node, workloads)
	}
	if err != nil {
		return o, err
	}
	for _, w := range workloads {
		// An exclusive pod's replacement may go back to the repaired node.
		_, err := w.waitFor(ctx, "to run as one new container", func(r runs) bool {
			return len(r) > 1 && r[:len(r)-1].stopped(time.Now()) && !r.stopped(time.Now())
		})
		if err != nil {
			return o, err
		}
	}
	return o, node.WaitUsable(ctx)
}

// waitMovedOrHeld waits until a workload runs on a spare or, if it is exclusive, until Lifeboat has said why it stays.
func (b *testbed) waitMovedOrHeld(ctx context.Context, w workload) error {
	_, err := w.waitFor(ctx, "to move or be held", func(r runs) bool {
		if moved := len(r.off(w.victim)) > 0; moved || !w.exclusive {
			return moved
		}
		held, _ := b.events(ctx, w.namespace, "reason=ForceRemovalHeld") // A failure is tried again.
		return held > 0
	})
	return err
}

// fenceAndBoot ends with the node usable, by when a container that should not have come back would have.
func (b *testbed) fenceAndBoot(ctx context.Context, node *realnode.Node, workloads []workload) error {
	if _, err := b.lifeboat(ctx, "fence", node.Name, "--yes"); err != nil {
		return err
	}
	for _, w := range workloads {
		if _, err := w.waitMoved(ctx); err != nil {
			return err
		}
	}
	if err := node.PowerOn(ctx); err != nil {
		return err
	}
	return node.WaitUsable(ctx)
}

func judgeRunOnce(outages []outage, workloads map[string][]workload, report *log.Logger) error {
	var broken []error
	text := fmt.Appendf(nil, "\nSeconds, with a grace period of %v that every container uses up.\n\n", grace)
	text = append(text, "FAULT\tWORKLOAD\tEXCLUSIVE\tREPAIRED OR FENCED\tOLD COPY STOPPED\tNEW COPY STARTED\tBOTH RAN FOR\n"...)
	for i, f := range faults {
		since := func(t time.Time) float64 { return t.Sub(outages[i].began).Seconds() }
		for _, w := range workloads[f.name] {
			all, err := readRuns(w.records)
			if err != nil {
				return err
			}
			overlap := all.overlap()
			text = fmt.Appendf(text, "%s\t%s\t%t\t%.0f\t%.0f\t%.0f\t%.0f\n",
				f.name, w.name, w.exclusive, since(outages[i].mended), since(all[0].end), since(all[1].start), overlap.Seconds())
			switch twice := f.mend != nil && !w.exclusive; {
			case overlap > 0 && !twice:
				broken = append(broken, fmt.Errorf("%s ran twice for %v", w.namespace, overlap))
			case overlap == 0 && twice:
				broken = append(broken, fmt.Errorf("%s never ran twice, so the records would not show it if an exclusive pod did", w.namespace))
			}
		}
	}
	report.Print(stats.Table(text))
	return errors.Join(broken...)
}
