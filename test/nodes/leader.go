//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
)

const (
	deschedulerSelector = "app.kubernetes.io/component=descheduler"
	leaderLeaseName     = "lifeboat-descheduler"
	probingLine         = "Probing the nodes' machines"
)

// replica is one run of a descheduler's container.
type replica struct {
	pod       string
	node      *realnode.Node
	container corev1.ContainerStatus
}

// waitLeader waits until both deschedulers probe the nodes and one of them renews the leader's Lease, and returns that one.
func (b *testbed) waitLeader(ctx context.Context) (leader replica, err error) {
	began := time.Now()
	err = cluster.Await(ctx, "both deschedulers to probe, and one to lead", func(ctx context.Context) (bool, error) {
		replicas, replicasErr := b.probingReplicas(ctx)
		lease, leaseErr := b.leaderLease(ctx)
		if err := errors.Join(replicasErr, leaseErr); err != nil {
			return false, err
		}
		for _, leader = range replicas {
			if leader.holds(lease) {
				return len(replicas) == len(b.hosts) && lease.Spec.RenewTime.After(began), nil
			}
		}
		return false, nil
	})
	return leader, err
}

// waitSuccessor waits until the other replica has taken the Lease from a leader.
func (b *testbed) waitSuccessor(ctx context.Context, leader replica) error {
	return cluster.Await(ctx, "a new leader", func(ctx context.Context) (bool, error) {
		lease, err := b.leaderLease(ctx)
		return err == nil && !leader.holds(lease), err
	})
}

// waitRestarted waits until a replica's pod has a new container, as its status goes on describing the old one for a while.
func (b *testbed) waitRestarted(ctx context.Context, r replica) error {
	return cluster.Await(ctx, r.pod+" to restart", func(ctx context.Context) (bool, error) {
		pod, err := b.Client.CoreV1().Pods(lifeboatNamespace).Get(ctx, r.pod, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		container, running := runningContainer(pod)
		return running && container.ContainerID != r.container.ContainerID, nil
	})
}

func (b *testbed) probingReplicas(ctx context.Context) (replicas []replica, err error) {
	pods, err := b.Client.CoreV1().Pods(lifeboatNamespace).List(ctx, metav1.ListOptions{LabelSelector: deschedulerSelector})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		container, running := runningContainer(&pod)
		if !running {
			continue
		}
		node := b.nodes[pod.Spec.NodeName]
		output, err := node.ContainerLog(&pod, container)
		if err != nil {
			return nil, fmt.Errorf("reading the log of %s: %w", pod.Name, err)
		}
		if bytes.Contains(output, []byte(probingLine)) {
			replicas = append(replicas, replica{pod: pod.Name, node: node, container: container})
		}
	}
	return replicas, nil
}

// runningContainer is for a pod that has one container.
func runningContainer(pod *corev1.Pod) (corev1.ContainerStatus, bool) {
	if len(pod.Status.ContainerStatuses) == 0 {
		return corev1.ContainerStatus{}, false
	}
	container := pod.Status.ContainerStatuses[0]
	return container, container.State.Running != nil
}

func (b *testbed) leaderLease(ctx context.Context) (*coordinationv1.Lease, error) {
	return b.Client.CoordinationV1().Leases(lifeboatNamespace).Get(ctx, leaderLeaseName, metav1.GetOptions{})
}

// holds relies on a candidate's identity beginning with its host name.
func (r replica) holds(lease *coordinationv1.Lease) bool {
	return lease.Spec.HolderIdentity != nil && strings.HasPrefix(*lease.Spec.HolderIdentity, r.pod+"_")
}

// pauseDuring freezes the replica until wait returns.
func (r replica) pauseDuring(ctx context.Context, wait func() error) error {
	if err := r.node.Pause(ctx, r.container.ContainerID); err != nil {
		return err
	}
	return errors.Join(wait(), r.node.Resume(ctx, r.container.ContainerID))
}
