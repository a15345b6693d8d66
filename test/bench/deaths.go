package main

import (
	"context"
	"errors"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/stats"
)

const (
	// phaseMargin keeps a failure on its side of a renewal.
	phaseMargin = 100 * time.Millisecond
	// deathStagger keeps the trials' removals from competing for the CPU.
	deathStagger = 2 * time.Second
	// deathPatience ends before Kubernetes itself evicts.
	deathPatience = 3 * time.Minute
)

// death is one trial of a scenario.
type death struct {
	*zone
	scenario *scenario
	// delay is how long it lets other trials go first.
	delay time.Duration
	// phase is the time from the first node's last renewal to the start of the scenario.
	phase time.Duration
	// standbyProxy is set if the scenario has a leader.
	standbyProxy *cluster.Proxy
	// removal and bound count from the loss of power, to the last removal and to the last replacement on a live node.
	removal, bound time.Duration
}

// measureDeaths runs every round of every scenario side by side. Each round has a phase of its own.
func measureDeaths(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	var trials []*death
	for _, s := range scenarios {
		for round := range m.Rounds {
			trials = append(trials, &death{
				zone: newZone(c, s.zone, round), scenario: s,
				delay: deathStagger * time.Duration(len(trials)),
				phase: spread(phaseMargin, renewalPeriod-phaseMargin, round, m.Rounds),
			})
		}
	}
	if err := runTrials(ctx, trials); err != nil {
		return nil, err
	}
	return deathFigures(trials), nil
}

func deathFigures(trials []*death) []figure {
	removals := map[*scenario]series{}
	bound := figure{Title: "A death to the last replacement bound", Unit: "s"}
	for _, s := range scenarios {
		removal := series{Name: s.name, Ours: s != bySilentAfter}
		binding := removal
		for _, trial := range trials {
			if trial.scenario == s {
				removal.add(trial.removal.Seconds())
				binding.add(trial.bound.Seconds())
			}
		}
		removals[s], bound.Series = removal, append(bound.Series, binding)
	}
	slowest := func(s *scenario) float64 { return removals[s].spread().Max }

	lone := figure{Title: "A lone death to the removal", Unit: "s", Series: []series{removals[loneDeath], removals[bySilentAfter]},
		Targets: []target{{Name: "slowest trial", Value: slowest(loneDeath), Limit: 12.5}}}
	harder := figure{Title: "A harder death to the last removal", Unit: "s", Series: []series{removals[loneDeath]}}
	for _, s := range harderDeaths {
		harder.Series = append(harder.Series, removals[s])
		harder.Targets = append(harder.Targets, target{Name: s.name + ", slowest trial less the slowest lone death", Value: stats.Round(slowest(s)-slowest(loneDeath), 4), Limit: 2})
	}
	leader := figure{Title: "The death of the leader's node to the removal", Unit: "s", Series: []series{removals[loneDeath]}}
	for _, s := range leaderDeaths {
		leader.Series = append(leader.Series, removals[s])
		leader.Targets = append(leader.Targets, target{Name: s.name + ", slowest trial", Value: slowest(s), Limit: 20})
	}
	return []figure{lone, harder, leader, bound}
}

func (d *death) prepare(ctx context.Context) (err error) {
	if !d.scenario.withLeader {
		err = d.startDescheduler(d.scenario.beside...)
	} else if d.standbyProxy, err = d.cluster.StartProxy(d.cluster.Kubeconfig); err == nil {
		err = d.startReplicas(ctx, d.standbyProxy.Kubeconfig)
	}
	if err != nil {
		return err
	}
	return d.populate(ctx, d.scenario.nodes, d.scenario.dead+d.scenario.stalled)
}

func (d *death) run(ctx context.Context) error {
	if err := cluster.SleepUntil(ctx, time.Now().Add(d.delay)); err != nil {
		return err
	}
	dead := sets.New[string]()
	for _, node := range d.nodes[:d.scenario.dead] {
		dead.Insert(node.Name)
	}
	workers, err := d.watchLoss(ctx, dead)
	if err != nil {
		return err
	}
	if err := d.awaitPhase(ctx, d.phase); err != nil {
		return err
	}
	if d.scenario.before != nil {
		if err := d.scenario.before(ctx, d); err != nil {
			return err
		}
	}
	if workers.removed.count() > 0 {
		return errors.New("a worker was removed before its node died")
	}

	powerLoss := d.kill(dead)
	if d.scenario.withLeader {
		d.replicas[0].Kill()
	}
	if d.scenario.after != nil {
		if err := d.scenario.after(ctx, d); err != nil {
			return err
		}
	}
	if err := d.descheduler().Await(ctx, deathPatience, "every replacement to be bound", workers.allReplaced()); err != nil {
		return err
	}
	// A pod frees its quota just before it goes, so its replacement can come first.
	if err := d.descheduler().WaitUntil(ctx, "every removal", workers.allRemoved); err != nil {
		return err
	}
	for _, pod := range workers.lost {
		at, _ := workers.removed.when(&pod)
		d.removal = max(d.removal, at.Sub(powerLoss))
	}
	_, lastBound := workers.replaced.span()
	d.bound = lastBound.Sub(powerLoss)
	log.Printf("%v, at phase %.1f s: removed at %.1f s, replaced at %.1f s", d, d.phase.Seconds(), d.removal.Seconds(), d.bound.Seconds())
	return workers.checkSpared()
}
