//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
	"lifeboat.dev/lifeboat/test/stats"
)

const deaths = 5

var (
	streamingValues = []string{"--values", launch.StreamingValues}

	// workerKinds has a Deployment that the streaming values take for Flink's standalone TaskManagers.
	workerKinds = []kind{{name: "taskmanager", create: createDeployment, pod: []cluster.PodOption{
		cluster.WithLabels(map[string]string{"type": "flink-standalone-kubernetes", "component": "taskmanager"}),
	}}}
)

// powerLoss measures the time from a node's power loss to its worker's new container, against Kubernetes' time to notice.
func powerLoss(ctx context.Context, o options, report *log.Logger) error {
	var victims []string
	for i := range deaths {
		victims = append(victims, fmt.Sprint("victim-", i))
	}
	return withTestbed(ctx, o.logDir, victims, streamingValues, func(b *testbed) error {
		workloads, err := b.startWorkloads(ctx, workerKinds)
		if err != nil {
			return err
		}
		running, unknown := make([]float64, deaths), make([]float64, deaths)
		random, began := rand.New(rand.NewPCG(1, 1)), time.Now()
		group, ctx := errgroup.WithContext(ctx)
		for i, victim := range victims {
			// The deaths fall at random between two renewals, and far enough apart for each to be alone.
			at := began.Add(time.Duration((float64(3*i) + random.Float64()) * float64(b.Timers.LeaseRenewal)))
			group.Go(func() (err error) {
				if err := cluster.SleepUntil(ctx, at); err != nil {
					return err
				}
				running[i], unknown[i], err = b.timePowerLoss(ctx, workloads[victim][0])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		report.Printf("\nSeconds from each power loss to the new container: %.1f, median %.1f", running, stats.SpreadOf(running).Median)
		report.Printf("Seconds until Kubernetes marked the node Unknown:  %.1f, median %.1f", unknown, stats.SpreadOf(unknown).Median)
		report.Printf("Median ratio: %.2f", stats.Ratio(running, unknown))
		return nil
	})
}

// timePowerLoss fails unless the pod was removed for its node's silence.
func (b *testbed) timePowerLoss(ctx context.Context, w workload) (running, unknown float64, err error) {
	log.Printf("%s: the node loses power", w.victim)
	death := time.Now()
	if err := b.victims[w.victim].PowerOff(); err != nil {
		return 0, 0, err
	}
	if err := b.waitReady(ctx, w.victim, corev1.ConditionUnknown); err != nil {
		return 0, 0, err
	}
	unknown = time.Since(death).Seconds()
	moved, err := w.waitMoved(ctx)
	if err != nil {
		return 0, 0, err
	}
	if silent, err := b.events(ctx, metav1.NamespaceAll, "reason=NodeSilent,involvedObject.name="+w.victim); silent == 0 {
		return 0, 0, errors.Join(err, fmt.Errorf("node %s was never found silent", w.victim))
	}
	return moved.off(w.victim)[0].start.Sub(death).Seconds(), unknown, nil
}

func (b *testbed) waitReady(ctx context.Context, name string, status corev1.ConditionStatus) error {
	return cluster.Eventually(ctx, fmt.Sprintf("node %s to be Ready=%s", name, status), func(ctx context.Context) (bool, error) {
		node, err := b.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return err == nil && cluster.ReadyStatus(node) == status, err
	})
}

// events counts the Events that a field selector matches.
func (b *testbed) events(ctx context.Context, namespace, selector string) (int, error) {
	list, err := b.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return 0, err
	}
	return len(list.Items), nil
}

// interruption stops a service some times, while the node's containers run on.
type interruption struct {
	victim  string
	service realnode.Service
	times   int
	length  time.Duration
}

var interruptions = []interruption{
	{"restarts", realnode.Kubelet, 20, 0},
	{"no-kubelet", realnode.Kubelet, 1, 30 * time.Second},
	{"no-containerd", realnode.Containerd, 1, 2 * time.Minute},
}

// falseAlarms shows that no interruption costs a pod. The control is a node that loses power meanwhile.
func falseAlarms(ctx context.Context, o options, report *log.Logger) error {
	const control = "powered-off"
	victims := []string{control}
	for _, i := range interruptions {
		victims = append(victims, i.victim)
	}
	return withTestbed(ctx, o.logDir, victims, streamingValues, func(b *testbed) error {
		workloads, err := b.startWorkloads(ctx, workerKinds)
		if err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		for _, i := range interruptions {
			group.Go(func() error { return b.interrupt(ctx, i, workloads[i.victim][0], report) })
		}
		group.Go(func() error {
			_, _, err := b.timePowerLoss(ctx, workloads[control][0])
			return err
		})
		return group.Wait()
	})
}

func (b *testbed) interrupt(ctx context.Context, i interruption, w workload, report *log.Logger) error {
	node, random := b.victims[i.victim], rand.New(rand.NewPCG(1, 2))
	for range i.times {
		if err := node.Stop(i.service); err != nil {
			return err
		}
		if err := errors.Join(cluster.SleepUntil(ctx, time.Now().Add(i.length)), node.Start(i.service)); err != nil {
			return err
		}
		// The next restart finds the kubelet anywhere from starting up to well at work.
		if err := cluster.SleepUntil(ctx, time.Now().Add(time.Duration(random.Float64()*float64(b.Timers.LeaseRenewal)))); err != nil {
			return err
		}
	}
	if err := node.WaitUsable(ctx); err != nil {
		return err
	}
	pods, podsErr := b.Client.CoreV1().Pods(w.namespace).List(ctx, metav1.ListOptions{})
	all, runsErr := readRuns(w.records)
	silent, eventsErr := b.events(ctx, metav1.NamespaceAll, "reason=NodeSilent,involvedObject.name="+i.victim)
	if err := errors.Join(podsErr, runsErr, eventsErr); err != nil {
		return err
	}
	if len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil || len(all) != 1 || all.stopped(time.Now()) || silent > 0 {
		return fmt.Errorf("%s: want one pod whose one container still runs, but there are %d pods, %d containers and %d NodeSilent Events",
			i.victim, len(pods.Items), len(all), silent)
	}
	report.Printf("%s stopped %d times for %v: no pod was touched", i.service, i.times, i.length)
	return nil
}
