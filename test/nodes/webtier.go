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
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/stats"
)

// webTier measures for how long a Service sends requests to a pod on a dead node. Each
// node has one pod that asks for fast recovery with its label alone, and one that does not.
func webTier(ctx context.Context, o options, report *log.Logger) error {
	return withTestbed(ctx, o.logDir, newLayout(numbered("victim-", deaths)...), []string{"--set=fastRecovery.enabled=true"}, func(b *testbed) error {
		if _, err := b.waitLeader(ctx); err != nil {
			return err
		}
		label := cluster.WithLabels(map[string]string{"lifeboat.dev/recovery": "fast"})
		services, err := b.startServices(ctx, kind{name: "fast", create: createDeployment, pod: []cluster.PodOption{label}}, kind{name: "usual", create: createDeployment})
		if err != nil {
			return err
		}
		fast, usual, recoveries := make([]float64, deaths), make([]float64, deaths), make([]recovery, deaths)
		random := rand.New(rand.NewPCG(1, 1))
		var watching errgroup.Group
		for i, victim := range b.victims {
			left := make([]time.Time, 2)
			var pair errgroup.Group
			for j, w := range services[victim] {
				pair.Go(func() (err error) {
					left[j], err = b.waitEndpoint(ctx, w, false)
					return err
				})
			}
			if recoveries[i], err = b.timePowerLoss(ctx, services[victim][0], random); err != nil {
				return err
			}
			// The next death need not wait until Kubernetes has noticed this one.
			watching.Go(func() error {
				err := pair.Wait()
				fast[i], usual[i] = left[0].Sub(recoveries[i].death).Seconds(), left[1].Sub(recoveries[i].death).Seconds()
				if err == nil && !left[1].After(recoveries[i].running) {
					return fmt.Errorf("%s: the pod without the label left its Service after only %.1f s", victim, usual[i])
				}
				return err
			})
		}
		if err := watching.Wait(); err != nil {
			return err
		}
		reportRecoveries(report, recoveries)
		reportSeconds(report, "it had left its Service", fast)
		reportSeconds(report, "a pod without the label had", usual)
		report.Printf("Median ratio of the last two: %.2f", stats.Ratio(fast, usual))
		return nil
	})
}

// startServices starts each kind on each victim, and waits until it is the endpoint of a Service.
func (b *testbed) startServices(ctx context.Context, kinds ...kind) (map[string][]workload, error) {
	byVictim, err := b.startWorkloads(ctx, b.victims, kinds...)
	if err != nil {
		return nil, err
	}
	for _, victim := range b.victims {
		for _, w := range byVictim[victim] {
			if _, err := b.Kubectl(ctx, "expose", "--namespace", w.namespace, "deployment", appName, "--port=80"); err != nil {
				return nil, err
			}
			if _, err := b.waitEndpoint(ctx, w, true); err != nil {
				return nil, err
			}
		}
	}
	return byVictim, nil
}

// waitEndpoint returns when a workload's Service has a ready endpoint on its victim, or has none.
func (b *testbed) waitEndpoint(ctx context.Context, w workload, want bool) (time.Time, error) {
	err := cluster.Eventually(ctx, fmt.Sprintf("the Service of %s to have an endpoint on its node: %t", w.namespace, want), func(ctx context.Context) (bool, error) {
		list, err := b.Client.DiscoveryV1().EndpointSlices(w.namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		return want == slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
			return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
				return ptr.Deref(e.NodeName, "") == w.victim && ptr.Deref(e.Conditions.Ready, true)
			})
		}), nil
	})
	return time.Now(), err
}
