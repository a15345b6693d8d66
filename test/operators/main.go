// Command operators kills nodes under the workloads of the real KubeRay, JobSet,
// LeaderWorkerSet and Kueue, at Kubernetes' default timers. It measures how long they
// take to recover with Lifeboat, with Kubernetes alone, and with Kueue's own recovery.
// Run it through make test-operators, which builds the operators.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/results"
)

type options struct {
	scenarios      string
	repeats        int
	limit          time.Duration
	output, report string
}

func main() {
	var o options
	flag.StringVar(&o.scenarios, "scenarios", "", "run only the scenarios whose ARM/WORKLOAD matches this `regexp`, such as ^lifeboat/ or jobset; the others keep their saved results")
	flag.IntVar(&o.repeats, "repeats", 3, "node deaths in each scenario that Lifeboat should recover; the others have one")
	flag.DurationVar(&o.limit, "limit", 480*time.Second, "the longest that a workload is watched after its node's death")
	flag.StringVar(&o.output, "output", filepath.Join(".cache", "operators"), "`directory` for operators.json and logs")
	flag.StringVar(&o.report, "report", "", "a `file` to update in place of that operators.json, such as docs/results/operators.json")
	launch.Main("operators", func(ctx context.Context) error { return run(ctx, o) })
}

func run(ctx context.Context, o options) error {
	if runtime.GOOS != "linux" {
		return errors.New("a simulated node has a machine to probe only on Linux")
	}
	if o.repeats < 1 || o.limit <= 0 {
		return errors.New("--repeats and --limit must be positive")
	}
	chosen, err := launch.ChooseScenarios(o.scenarios, scenarios, scenario.name)
	if err != nil {
		return err
	}
	path := cmp.Or(o.report, filepath.Join(o.output, "operators.json"))
	saved, err := results.LoadJSON[report](path)
	if err != nil {
		return err
	}
	origin := results.ReadOrigin(ctx)
	return withTestbed(ctx, o.output, func(ctx context.Context, bed *testbed) error {
		trials, err := measure(ctx, bed, chosen, o)
		if err != nil {
			return err
		}
		measured := newReport(origin, bed.versions, chosen, trials)
		fmt.Printf("\nMeasured on %s.\n%v", origin.Describe(), measured)
		return errors.Join(results.SaveJSON(path, measured.with(saved)), measured.check())
	})
}
