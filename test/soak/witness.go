package main

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

const witnessPeriod = 50 * time.Millisecond

// witness asks the kubelets what no API object shows: when the exclusive pods really
// run. It has written that to the notes once stop returns.
func (s *soak) witness(ctx context.Context) (stop func()) {
	ran, before := map[types.UID][]stretch{}, sets.New[types.UID]()
	look := func(context.Context) {
		running := sets.New[types.UID]()
		for i := range nodeCount {
			asked := time.Now()
			for _, pod := range s.Kubelet(nodeName(i)).Running() {
				if workloadIn(pod.Namespace).class != exclusive {
					continue
				}
				if running.Insert(pod.UID); !before.Has(pod.UID) {
					ran[pod.UID] = append(ran[pod.UID], stretch{From: time.Now()})
				}
				ran[pod.UID][len(ran[pod.UID])-1].To = asked
			}
		}
		before = running
	}
	ctx, cancel := context.WithCancel(ctx)
	var looking wait.Group
	looking.Start(func() { wait.UntilWithContext(ctx, look, witnessPeriod) })
	return func() {
		cancel()
		looking.Wait()
		s.notes.Ran = ran
	}
}

func (n notes) wasRunning(pod types.UID, t time.Time) bool {
	return slices.ContainsFunc(n.Ran[pod], func(s stretch) bool { return !t.Before(s.From) && !t.After(s.To) })
}
