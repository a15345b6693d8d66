//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/stats"
)

const deaths = 5

// recovery is when a node lost power, when its worker's pod was gone, and when the new container started.
type recovery struct{ death, removed, running time.Time }

// powerLoss measures a worker's recovery from its node's power loss, against Kubernetes' time to notice.
// Nothing else happens meanwhile, so it also shows what the probe leaves in the kubelets' logs.
func powerLoss(ctx context.Context, o options, report *log.Logger) error {
	return withStreamingTestbed(ctx, o.logDir, newLayout(numbered("victim-", deaths)...), func(b *testbed) error {
		probing := time.Now()
		workers, err := b.startWorkers(ctx, "worker", b.victims...)
		if err != nil {
			return err
		}
		recoveries, unknown := make([]recovery, deaths), make([]float64, deaths)
		random := rand.New(rand.NewPCG(1, 1))
		var noticing errgroup.Group
		for i, victim := range b.victims {
			if recoveries[i], err = b.timePowerLoss(ctx, workers[victim], random); err != nil {
				return err
			}
			// The node is still Ready, and the next need not wait for it.
			noticing.Go(func() error {
				err := b.waitUnknown(ctx, victim)
				unknown[i] = time.Since(recoveries[i].death).Seconds()
				return err
			})
		}
		if err := noticing.Wait(); err != nil {
			return err
		}
		running := reportRecoveries(report, recoveries)
		reportSeconds(report, "Kubernetes marked the node Unknown", unknown)
		report.Printf("Median ratio of the last two: %.2f", stats.Ratio(running, unknown))
		return b.checkKubeletLogs(ctx, time.Since(probing), report)
	})
}

// leaderLoss measures the same for a worker on the node of the descheduler's leader. That node then boots again, as the standby's.
func leaderLoss(ctx context.Context, o options, report *log.Logger) error {
	l := newLayout(numbered("host-", 2)...)
	l.hosts = l.victims
	return withStreamingTestbed(ctx, o.logDir, l, func(b *testbed) error {
		recoveries := make([]recovery, deaths)
		random := rand.New(rand.NewPCG(1, 1))
		for i := range recoveries {
			leader, err := b.waitLeader(ctx)
			if err != nil {
				return err
			}
			node := leader.node
			workers, err := b.startWorkers(ctx, fmt.Sprint("worker-", i), node.Name)
			if err != nil {
				return err
			}
			if recoveries[i], err = b.timePowerLoss(ctx, workers[node.Name], random); err != nil {
				return err
			}
			if err := node.PowerOn(ctx); err != nil {
				return err
			}
			if err := b.waitRestarted(ctx, leader); err != nil {
				return err
			}
			if err := node.WaitUsable(ctx); err != nil {
				return err
			}
		}
		reportRecoveries(report, recoveries)
		return nil
	})
}

// timePowerLoss powers a worker's node off, at a random moment between two renewals of its Lease.
// It fails unless the worker was replaced for the node's silence, before Kubernetes noticed.
func (b *testbed) timePowerLoss(ctx context.Context, w workload, random *rand.Rand) (r recovery, err error) {
	if err := sleep(ctx, time.Duration(random.Int64N(int64(b.Timers.LeaseRenewal)))); err != nil {
		return r, err
	}
	log.Printf("%s: the node loses power", w.victim)
	r.death = time.Now()
	if err := b.nodes[w.victim].PowerOff(); err != nil {
		return r, err
	}
	err = cluster.Eventually(ctx, "the removal of "+w.namespace, func(ctx context.Context) (bool, error) {
		pods, err := b.Client.CoreV1().Pods(w.namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + w.victim})
		return err == nil && len(pods.Items) == 0, err
	})
	if err != nil {
		return r, err
	}
	r.removed = time.Now()
	moved, err := w.waitMoved(ctx)
	if err != nil {
		return r, err
	}
	r.running = moved.off(w.victim)[0].start

	node, err := b.Client.CoreV1().Nodes().Get(ctx, w.victim, metav1.GetOptions{})
	if err != nil {
		return r, err
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == silentTaintKey })
	if ready := cluster.ReadyStatus(node); ready != corev1.ConditionTrue || !tainted {
		return r, fmt.Errorf("node %s lost its worker after %v: want it Ready and tainted as silent, but it is Ready=%s with the taints %v",
			w.victim, r.removed.Sub(r.death), ready, node.Spec.Taints)
	}
	return r, nil
}

func (b *testbed) waitUnknown(ctx context.Context, name string) error {
	return cluster.Eventually(ctx, "node "+name+" to be Unknown", func(ctx context.Context) (bool, error) {
		node, err := b.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return err == nil && cluster.ReadyStatus(node) == corev1.ConditionUnknown, err
	})
}

// reportRecoveries returns the seconds to each new container.
func reportRecoveries(report *log.Logger, recoveries []recovery) (running []float64) {
	var removed []float64
	for _, r := range recoveries {
		removed, running = append(removed, r.removed.Sub(r.death).Seconds()), append(running, r.running.Sub(r.death).Seconds())
	}
	report.Print("\nSeconds from each power loss until:")
	reportSeconds(report, "the pod was removed", removed)
	reportSeconds(report, "the new container ran", running)
	return running
}

func reportSeconds(report *log.Logger, what string, seconds []float64) {
	report.Printf("  %-35s %.1f, median %.1f", what, seconds, stats.SpreadOf(seconds).Median)
}

func sleep(ctx context.Context, length time.Duration) error {
	return cluster.SleepUntil(ctx, time.Now().Add(length))
}
