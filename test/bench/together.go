package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	togetherNodes, togetherDead = 60, 10
	// Each team has a Deployment that fills its quota. That makes two pods for each node.
	togetherTeams, togetherReplicas = 6, 20
	// togetherPatience is what replacements that do not come are counted as. It ends before Kubernetes itself evicts.
	togetherPatience = 4 * time.Minute
)

// waitingForTaint are the arguments that the control gives beside the preset.
var waitingForTaint = []string{"silentAfter: 0s", "waitForTaint: true"}

// rackLoss is one turn, in which some nodes of a zone die at the same moment.
type rackLoss struct {
	*zone
	control bool
	round   int
	// unknown and lastBound count from the death, to the first node's Unknown and to the last replacement on a live node.
	unknown, lastBound time.Duration
}

// measureTogether runs all turns side by side. Kubernetes limits its taints for each zone, so no turn waits for another's.
func measureTogether(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	var turns, controls []*rackLoss
	for round := range m.Rounds {
		turns = append(turns, &rackLoss{zone: newZone(c, "lifeboat", round), round: round})
		if !m.Alone {
			controls = append(controls, &rackLoss{zone: newZone(c, "control", round), round: round, control: true})
		}
	}
	if err := runTrials(ctx, slices.Concat(turns, controls)); err != nil {
		return nil, err
	}
	ours, unknown := series{Name: "Lifeboat", Ours: true}, series{Name: "first node Unknown"}
	for _, turn := range turns {
		ours.add(turn.lastBound.Seconds())
		unknown.add(turn.unknown.Seconds())
	}
	f := figure{Title: fmt.Sprintf("%d of %d nodes die: last replacement bound", togetherDead, togetherNodes), Unit: "s", Series: []series{ours}}
	f.compare(unknown, 0.5)
	if !m.Alone {
		control := series{Name: "waiting for the taint"}
		for _, turn := range controls {
			control.add(turn.lastBound.Seconds())
		}
		f.Series = append(f.Series, control)
	}
	return []figure{f}, nil
}

func (r *rackLoss) prepare(ctx context.Context) error {
	var beside []string
	if r.control {
		beside = waitingForTaint
	}
	if err := r.startDescheduler(beside...); err != nil {
		return err
	}
	if err := r.addNodes(ctx, togetherNodes); err != nil {
		return err
	}
	err := inParallel(ctx, togetherTeams, func(ctx context.Context, i int) error {
		return r.deployTeam(ctx, i, togetherReplicas)
	})
	if err != nil || r.control {
		return err
	}
	return r.awaitConnections(ctx)
}

func (r *rackLoss) run(ctx context.Context) error {
	// Both turns of a round draw the same numbers.
	random := rand.New(rand.NewPCG(seed, uint64(r.round)))
	dead := sets.New[string]()
	for _, i := range random.Perm(togetherNodes)[:togetherDead] {
		dead.Insert(r.nodes[i].Name)
	}
	delay := time.Duration(random.Int64N(int64(renewalPeriod)))
	if !r.control {
		// One round's replacements are bound before the next needs the scheduler.
		delay += 2 * renewalPeriod * time.Duration(r.round)
	}
	workers, workersErr := r.watchLoss(ctx, dead)
	unknown, nodesErr := watchFirstUnknown(ctx, r.cluster, dead)
	if err := errors.Join(workersErr, nodesErr, cluster.SleepUntil(ctx, time.Now().Add(delay))); err != nil {
		return err
	}

	death := r.kill(dead)
	r.lastBound = togetherPatience
	if err := r.descheduler().Await(ctx, togetherPatience, "every replacement to be bound", workers.allReplaced()); err == nil {
		_, last := workers.replaced.span()
		r.lastBound = last.Sub(death)
	} else if r.descheduler().Exited() || ctx.Err() != nil {
		return err
	}
	select {
	case at := <-unknown:
		r.unknown = at.Sub(death)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(togetherPatience):
		return errors.New("no dead node turned Unknown")
	}
	firstRemoval, lastRemoval := workers.removed.span()
	log.Printf("%v: first Unknown at %.1f s; removals from %.1f s to %.1f s; %d of %d pods replaced at %.1f s; %d replacements went to dead nodes first",
		r, r.unknown.Seconds(), firstRemoval.Sub(death).Seconds(), lastRemoval.Sub(death).Seconds(),
		workers.replaced.count(), len(workers.lost), r.lastBound.Seconds(), workers.misplaced.count())
	return workers.checkSpared()
}

// watchFirstUnknown sends the time at which the first of these nodes turns Unknown.
func watchFirstUnknown(ctx context.Context, c *cluster.Cluster, nodes sets.Set[string]) (<-chan time.Time, error) {
	first := make(chan time.Time, 1)
	report := sync.OnceFunc(func() { first <- time.Now() })
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	_, err := factory.Core().V1().Nodes().Informer().AddEventHandler(cluster.OnUpdate(func(_, node *corev1.Node) {
		if nodes.Has(node.Name) && cluster.ReadyStatus(node) == corev1.ConditionUnknown {
			report()
		}
	}))
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return first, errors.Join(err, ctx.Err())
}
