package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	// harmlessPause is 2 s under the streaming profiles' unansweredAfter, and costlyPause is just over it.
	harmlessPause, costlyPause = 8 * time.Second, 12500 * time.Millisecond
	// blipsPerControl is how many harmless pauses there are for each costly one.
	blipsPerControl = 4
	// blipStagger keeps the trials from competing for the CPU, as a late descheduler spares a worker.
	blipStagger = time.Second
)

// blip is one pause of a machine that has a worker.
type blip struct {
	*zone
	length time.Duration
	// delay is how long it lets other trials go first.
	delay time.Duration
	// phase is the time from the node's last renewal to the pause.
	phase time.Duration
	lost  bool
}

// measureBlips runs all pauses side by side. Each is a round.
func measureBlips(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	harmless := newBlips(c, "harmless", harmlessPause, m.Rounds, blipStagger)
	costly := newBlips(c, "costly", costlyPause, max(1, m.Rounds/blipsPerControl), blipsPerControl*blipStagger)
	if err := runTrials(ctx, slices.Concat(harmless, costly)); err != nil {
		return nil, err
	}
	ours, control := lostWorkers(harmless), lostWorkers(costly)
	if control.spread().Max == 0 {
		return nil, fmt.Errorf("no pause of %v cost a worker, so the count for %v shows nothing", costlyPause, harmlessPause)
	}
	ours.Ours = true
	return []figure{{
		Title: "Pauses just before a renewal", Unit: "workers lost", Series: []series{ours, control},
		Targets: []target{{Name: ours.Name, Value: ours.spread().Max}},
	}}, nil
}

// newBlips begins each in the last second before a renewal is due, when the Lease is at its oldest.
func newBlips(c *cluster.Cluster, kind string, length time.Duration, count int, stagger time.Duration) []*blip {
	blips := make([]*blip, count)
	for i := range blips {
		blips[i] = &blip{
			zone: newZone(c, kind, i), length: length,
			delay: stagger * time.Duration(i),
			phase: renewalPeriod - spread(phaseMargin, time.Second, i, count),
		}
	}
	return blips
}

func lostWorkers(blips []*blip) series {
	var lost float64
	for _, b := range blips {
		if b.lost {
			lost++
		}
	}
	return series{Name: fmt.Sprintf("%d pauses of %v", len(blips), blips[0].length), Samples: []float64{lost}}
}

func (b *blip) prepare(ctx context.Context) error {
	if err := b.startDescheduler(); err != nil {
		return err
	}
	return b.populate(ctx, smallZone, 1)
}

func (b *blip) run(ctx context.Context) error {
	if err := cluster.SleepUntil(ctx, time.Now().Add(b.delay)); err != nil {
		return err
	}
	workers, err := b.watchLoss(ctx, sets.New(b.nodes[0].Name))
	if err != nil {
		return err
	}
	if err := b.awaitPhase(ctx, b.phase); err != nil {
		return err
	}
	b.nodes[0].Pause(b.length)
	// A late verdict costs the worker too, and so does an eviction that the kubelet then completes.
	if err := cluster.SleepUntil(ctx, time.Now().Add(renewalPeriod)); err != nil {
		return err
	}
	b.lost = workers.removed.count() > 0
	if b.descheduler().Exited() {
		return fmt.Errorf("the descheduler has ended:\n%s", b.descheduler().Tail(20))
	}
	return nil
}
