// Command engines kills nodes under real Flink and Spark jobs, at Kubernetes'
// default timers, and measures how long they take to recover with and without
// Lifeboat. Run it through hack/test-engines.sh, which installs the engines.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/results"
)

type options struct {
	scenarios            string
	repeats, slowRepeats int
	limit                time.Duration
	seed                 uint64
	output, report       string
}

func (o options) reportPath() string {
	return cmp.Or(o.report, filepath.Join(o.output, "engines.json"))
}

func main() {
	var o options
	flag.StringVar(&o.scenarios, "scenarios", "", "run only the scenarios that match this `regexp`; the others keep their saved results")
	flag.IntVar(&o.repeats, "repeats", 5, "node deaths in each scenario")
	flag.IntVar(&o.slowRepeats, "slow-repeats", 1, "node deaths in each scenario that takes minutes to recover")
	flag.DurationVar(&o.limit, "limit", 400*time.Second, "how long to wait for a recovery")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed for the moments of the deaths")
	flag.StringVar(&o.output, "output", filepath.Join(".cache", "engines", "results"), "`directory` for engines.json, engines.csv and logs")
	flag.StringVar(&o.report, "report", "", "a `file` to update in place of that engines.json, such as docs/results/engines.json")
	launch.Main("engines", func(ctx context.Context) error { return run(ctx, o) })
}

func run(ctx context.Context, o options) error {
	if o.repeats < 1 || o.slowRepeats < 1 || o.limit <= 0 {
		return errors.New("--repeats, --slow-repeats and --limit must be positive")
	}
	chosen, err := launch.ChooseScenarios(o.scenarios, scenarios, func(s scenario) string { return s.name })
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.output, 0o750); err != nil {
		return err
	}
	kept, err := loadKept(o.reportPath(), chosen)
	if err != nil {
		return err
	}
	now := setup{Origin: results.ReadOrigin(ctx)}
	var measured []result
	for _, group := range byTuning(chosen) {
		err := withTestbed(ctx, group, o.output, func(ctx context.Context, bed *testbed) (err error) {
			if now.Versions, err = readVersions(bed); err != nil {
				return err
			}
			more, err := measure(ctx, bed, group, o)
			measured = append(measured, more...)
			return err
		})
		if err != nil {
			return err
		}
	}
	report := newReport(now, measured)
	fmt.Printf("\nMeasured on %s.\n%v", now.Describe(), report)
	return errors.Join(report.with(kept).save(o), report.check())
}
