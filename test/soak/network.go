package main

import (
	"context"
	"log"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat.dev/lifeboat/test/cluster"
)

// These faults strike many nodes at once, on top of the nodes' own outages.
const (
	rollingPause fault = "a pause that rolls across all nodes"
	someHidden   fault = "a firewall in front of some machines"
	allHidden    fault = "a firewall in front of all machines"
)

var networkFaults = []fault{someHidden, rollingPause, allHidden}

// planNetworkFaults has them take turns.
func planNetworkFaults(seed uint64, duration time.Duration) (plan []outage) {
	random := rand.New(rand.NewPCG(seed, networkStream))
	for begin := seconds(random, 5, 15); ; {
		o := outage{fault: networkFaults[len(plan)%len(networkFaults)], begin: begin, end: begin + seconds(random, 8, 20)}
		if o.end > duration {
			return plan
		}
		plan, begin = append(plan, o), o.end+seconds(random, 5, 20)
	}
}

func (s *soak) disturbNetwork(ctx context.Context, plan []outage) error {
	random := rand.New(rand.NewPCG(s.seed, hiddenNodesStream))
	for _, o := range plan {
		if err := cluster.SleepUntil(ctx, s.notes.Started.Add(o.begin)); err != nil {
			return err
		}
		log.Printf("Network: %s, for %v", o.fault, (o.end - o.begin).Round(time.Second))
		nodes := random.Perm(nodeCount)
		if o.fault == someHidden {
			nodes = nodes[:promised.maxNotReadyNodes] // More would engage the brake, which would hide a false alarm.
		}
		disturb := s.hide
		if o.fault == rollingPause {
			disturb = s.roll
		}
		if err := disturb(ctx, nodes, o); err != nil {
			return err
		}
	}
	return nil
}

// hide cuts the descheduler's own way to some machines. Their kubelets go on as their own outages have it.
func (s *soak) hide(ctx context.Context, nodes []int, o outage) error {
	for _, i := range nodes {
		s.Kubelet(nodeName(i)).SetFirewall(true)
		defer s.Kubelet(nodeName(i)).SetFirewall(false)
	}
	return cluster.SleepUntil(ctx, s.notes.Started.Add(o.end))
}

// roll pauses one node after another, each for nearly the longest time that must cost nothing.
func (s *soak) roll(ctx context.Context, nodes []int, o outage) error {
	length := promised.unansweredAfter - probeMargin - 100*time.Millisecond
	step := (o.end - o.begin - length) / time.Duration(len(nodes))
	var group errgroup.Group
	for turn, i := range nodes {
		group.Go(func() error {
			if err := cluster.SleepUntil(ctx, s.notes.Started.Add(o.begin+time.Duration(turn)*step)); err != nil {
				return err
			}
			s.Kubelet(nodeName(i)).Pause(length)
			return nil
		})
	}
	return group.Wait()
}
