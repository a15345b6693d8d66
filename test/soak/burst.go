package main

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	// burstName names the bursts' namespace, and their node, zone and taint.
	burstName = "burst"
	// burstSize is well above the 100 requests that the scheduler may send at once,
	// so that bindings queue up behind its request limit.
	burstSize = 300
)

// addBurstNode adds a node that never fails and takes no other pods, so that
// nothing but a scheduler changes how many of a burst are bound.
func (s *soak) addBurstNode(ctx context.Context) error {
	room := fmt.Sprint(2 * burstSize)
	node, err := s.AddNode(ctx, burstName, cluster.Zone(burstName),
		cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceCPU: room, corev1.ResourcePods: room}))
	if err != nil {
		return err
	}
	return addTaint(ctx, node, corev1.Taint{Key: burstName})
}

func (s *soak) createBurst(ctx context.Context, count int, options ...cluster.PodOption) error {
	options = slices.Concat(options, workloadIn(burstName).podOptions(), []cluster.PodOption{
		cluster.WithNodeSelector(cluster.Zone(burstName)),
		cluster.WithToleration(corev1.Toleration{Key: burstName, Operator: corev1.TolerationOpExists}),
	})
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for range count {
		group.Go(func() error {
			pod := cluster.NewPod(burstName, burstName, options...)
			pod.Name, pod.GenerateName = "", burstName+"-"
			_, err := s.CreatePod(ctx, pod)
			return err
		})
	}
	return group.Wait()
}

func (s *soak) countBurstBound() (bound int) {
	for _, pod := range s.podsIn(burstName) {
		if pod.Spec.NodeName != "" {
			bound++
		}
	}
	return bound
}

func (s *soak) waitBurstBound(ctx context.Context, scheduler *program, want int) error {
	return scheduler.WaitUntil(ctx, fmt.Sprintf("%d pods of a burst to be bound", want), func(context.Context) (bool, error) {
		if bound := s.countBurstBound(); bound < want {
			return false, fmt.Errorf("%d are", bound)
		}
		return true, nil
	})
}

// clearBurst first gives the scheduler its time to put the waiting pods' reason
// right, or deleting them would hide that it does not.
func (s *soak) clearBurst(ctx context.Context) error {
	settling, cancel := context.WithTimeout(ctx, 2*unschedulableLimit)
	defer cancel()
	// If time runs out, the record has what is needed to judge that.
	_ = cluster.Eventually(settling, "the burst to settle", func(context.Context) (bool, error) {
		return !slices.ContainsFunc(s.podsIn(burstName), isUndecided), nil
	})
	// The waiting pods go first, so that they are not bound in place of the others.
	for _, selector := range []string{"spec.nodeName=", ""} {
		err := s.Client.CoreV1().Pods(burstName).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return err
		}
	}
	return cluster.Eventually(ctx, "the burst to go", func(context.Context) (bool, error) {
		return len(s.podsIn(burstName)) == 0, nil
	})
}
