package main

import (
	"context"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// row is one kind of work. Rows share nothing, so each can be run alone.
type row struct {
	name string
	// rounds is the default for --rounds.
	rounds  int
	measure func(ctx context.Context, rounds int) ([]figure, error)
}

const (
	usualRounds = 5
	// longRounds is for a row in which a round takes minutes.
	longRounds = 3
	// noisyRounds is for a row whose rounds differ by more than its target allows.
	noisyRounds = 15
)

var rows = []row{
	{"due", usualRounds, onCluster(cluster.Options{}, measureDue)},
	{"sweep", noisyRounds, onCluster(cluster.Options{NoScheduler: true}, measureSweep)},
	{"together", usualRounds, measureTogether},
	{"outage", longRounds, measureOutage},
	{"staying", longRounds, measureStaying},
	{"idle", usualRounds, onCluster(apiServerOnly, measureIdle)},
	{"one-quota", noisyRounds, onCluster(apiServerOnly, burst{quotas: 1}.measure)},
	{"many-quotas", noisyRounds, onCluster(apiServerOnly, burst{quotas: 500}.measure)},
	{"waiting", usualRounds, onCluster(apiServerOnly, measureWaiting)},
	{"leases", usualRounds, onCluster(apiServerOnly, measureLeases)},
	{"simulate", usualRounds, onCluster(withControllers("resourcequota-controller", "disruption-controller"), measureSimulate)},
	{"quota-check", noisyRounds, measureQuotaCheck},
	{"verdicts", noisyRounds, measureVerdicts},
}

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

// onCluster gives a row a cluster of its own.
func onCluster(options cluster.Options, measure func(context.Context, *cluster.Cluster, int) ([]figure, error)) func(context.Context, int) ([]figure, error) {
	return func(ctx context.Context, rounds int) (figures []figure, err error) {
		err = launch.WithLargeCluster(ctx, options, func(ctx context.Context, c *cluster.Cluster) (err error) {
			figures, err = measure(ctx, c, rounds)
			return err
		})
		return figures, err
	}
}

// takeTurns gives each contender a turn in each round. Who goes first rotates, so
// that neither a warm-up nor a drift of the machine favours one of them.
func takeTurns(rounds, contenders int, turn func(contender int) error) error {
	for round := range rounds {
		for i := range contenders {
			if err := turn((round + i) % contenders); err != nil {
				return err
			}
		}
	}
	return nil
}
