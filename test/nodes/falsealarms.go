//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/nodes/realnode"
)

// These victims get an outage that must cost their worker.
const (
	control       = "control"
	dualStack     = "dual-stack"
	newAddress    = "new-address"
	reusedAddress = "reused-address"
)

var oddAddresses = []string{dualStack, newAddress, reusedAddress}

// alarm is a fault that must cost its victims no pod.
type alarm struct {
	what    string
	victims []string
	raise   func(ctx context.Context, b *testbed, victims []*realnode.Node) error
}

// nodeAlarms each have victims of their own, and so are raised side by side.
var nodeAlarms = []alarm{
	{"kubelet restarted 20 times", []string{"restarts"}, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
		return b.restartKubelet(ctx, victims[0], 20)
	}},
	{"kubelet stopped for 30 s", []string{"no-kubelet"}, func(ctx context.Context, _ *testbed, victims []*realnode.Node) error {
		return interrupt(ctx, victims[0], realnode.Kubelet, kubeletOutage)
	}},
	{"containerd stopped for 2 minutes", []string{"no-containerd"}, func(ctx context.Context, _ *testbed, victims []*realnode.Node) error {
		return interrupt(ctx, victims[0], realnode.Containerd, 2*time.Minute)
	}},
	{"link down for 1, 2, 3, 4, 6 and 7 s, each just before a renewal", []string{"short-blips"}, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
		return b.cutOffAtWorstPhase(ctx, victims[0], time.Second, 2*time.Second, 3*time.Second, 4*time.Second, 6*time.Second, 7*time.Second)
	}},
	{"link down for 8 s just before a renewal, 6 times", []string{"long-blips"}, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
		return b.cutOffAtWorstPhase(ctx, victims[0], slices.Repeat([]time.Duration{blip}, 6)...)
	}},
	{"an unreachable IPv6 address first; then no kubelet for 30 s, and no link for 8 s", []string{dualStack}, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
		if err := victims[0].AddUnreachableAddress(ctx); err != nil {
			return err
		}
		return b.testProbe(ctx, victims[0])
	}},
	{"a node's address changed, and reused by another; then on both no kubelet for 30 s, and no link for 8 s", []string{newAddress, reusedAddress}, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
		return b.passAddress(ctx, victims[0], victims[1])
	}},
}

// clusterAlarms put all those victims at stake, and so are raised one after another.
func clusterAlarms(victims []string) []alarm {
	return []alarm{
		{"a blip of 8 s rolled across the nodes, 2 s apart", victims, func(ctx context.Context, _ *testbed, victims []*realnode.Node) error {
			return rollBlip(ctx, victims)
		}},
		{"the same, with the leader paused for 6 s", victims, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
			return b.pauseLeaderBriefly(ctx, victims)
		}},
		{"the same, with the leader paused until another was elected", victims, func(ctx context.Context, b *testbed, victims []*realnode.Node) error {
			return b.pauseLeaderUntilReplaced(ctx, victims)
		}},
		{"the link of the leader's node down for 8 s", victims, func(ctx context.Context, b *testbed, _ []*realnode.Node) error {
			return b.cutOffLeader(ctx)
		}},
		{"the links of both replicas' nodes down for 20 s", victims, func(ctx context.Context, b *testbed, _ []*realnode.Node) error {
			return b.cutOffLifeboat(ctx)
		}},
	}
}

// falseAlarms shows that no alarm costs a pod. The controls are outages just over unansweredAfter: one among the
// alarms, to show that no brake held them, and three at the end, to show that the probe reached the odd addresses.
func falseAlarms(ctx context.Context, o options, report *log.Logger) error {
	var victims []string
	for _, a := range nodeAlarms {
		victims = append(victims, a.victims...)
	}
	return withStreamingTestbed(ctx, o.logDir, newLayout(append([]string{control}, victims...)...), func(b *testbed) error {
		workers, err := b.startWorkers(ctx, "worker", b.victims...)
		if err != nil {
			return err
		}
		log.Print("Raising the alarms")
		group, sideBySide := errgroup.WithContext(ctx)
		group.Go(func() error { return b.checkReplaced(sideBySide, workers[control], report) })
		for _, a := range nodeAlarms {
			group.Go(func() error { return b.checkHarmless(sideBySide, a, workers, report) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, a := range clusterAlarms(victims) {
			if err := b.checkHarmless(ctx, a, workers, report); err != nil {
				return err
			}
		}

		group, sideBySide = errgroup.WithContext(ctx)
		for _, victim := range oddAddresses {
			group.Go(func() error { return b.checkReplaced(sideBySide, workers[victim], report) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		// The last alarm could still have cost a pod after it was checked.
		for _, victim := range victims {
			if !slices.Contains(oddAddresses, victim) {
				err = errors.Join(err, b.checkUntouched(ctx, workers[victim]))
			}
		}
		return err
	})
}

func (b *testbed) checkHarmless(ctx context.Context, a alarm, workers map[string]workload, report *log.Logger) error {
	if err := a.raise(ctx, b, b.named(a.victims)); err != nil {
		return fmt.Errorf("%s: %w", a.what, err)
	}
	if _, err := b.waitLeader(ctx); err != nil {
		return fmt.Errorf("after %s: %w", a.what, err)
	}
	for _, victim := range a.victims {
		if err := errors.Join(b.nodes[victim].WaitUsable(ctx), b.checkUntouched(ctx, workers[victim])); err != nil {
			return fmt.Errorf("after %s: %w", a.what, err)
		}
	}
	report.Printf("No pod was touched: %s", a.what)
	return nil
}

func (b *testbed) checkUntouched(ctx context.Context, w workload) error {
	pods, podsErr := b.Client.CoreV1().Pods(w.namespace).List(ctx, metav1.ListOptions{})
	all, runsErr := readRuns(w.records)
	silent, eventsErr := b.silentEvents(ctx, w.victim)
	if err := errors.Join(podsErr, runsErr, eventsErr); err != nil {
		return err
	}
	if len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil || len(all) != 1 || all.stopped(time.Now()) || silent > 0 {
		return fmt.Errorf("%s: want one pod whose one container still runs, but there are %d pods, %d containers and %d NodeSilent Events",
			w.victim, len(pods.Items), len(all), silent)
	}
	return nil
}

// checkReplaced gives a worker's node an outage just over unansweredAfter, which must cost the worker.
func (b *testbed) checkReplaced(ctx context.Context, w workload, report *log.Logger) error {
	node := b.nodes[w.victim]
	if err := b.waitWorstPhase(ctx, node); err != nil {
		return err
	}
	if err := errors.Join(b.checkUntouched(ctx, w), cutOff(ctx, longOutage, node)); err != nil {
		return err
	}
	// The replacement may be on the same node, which is back by now.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := w.waitFor(ctx, "to be replaced", func(r runs) bool { return len(r) > 1 }); err != nil {
		return err
	}
	if silent, err := b.silentEvents(ctx, w.victim); silent == 0 {
		return errors.Join(err, fmt.Errorf("node %s was never found silent", w.victim))
	}
	report.Printf("The worker was replaced: link down for %.0f s on the node %s", longOutage.Seconds(), w.victim)
	return nil
}

func (b *testbed) silentEvents(ctx context.Context, node string) (int, error) {
	return b.events(ctx, metav1.NamespaceAll, "reason=NodeSilent,involvedObject.name="+node)
}
