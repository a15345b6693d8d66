// Command bench measures Lifeboat against its peers, taking turns with them on
// the same cluster. Run it through hack/bench.sh, which builds the peers.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/results"
)

// shortcuts make the rows together, outage, staying, waiting, leases and simulate quicker, for tuning.
type shortcuts struct{ small, alone bool }

var tuning shortcuts

// seed decides which nodes die in the row together, and when.
var seed uint64

func main() {
	chosen := flag.String("rows", strings.Join(rowNames(), ","), "the `rows` to measure; the others keep their saved results, and an empty list only redraws")
	rounds := flag.Int("rounds", 0, "how often Lifeboat and each peer take their turn; by default, each row has a number of its own")
	output := flag.String("output", results.Published, "`directory` of bench.json, performance.svg and, if they are to be drawn too, engines*.json")
	flag.BoolVar(&tuning.small, "small", false, "run outage, staying, waiting, leases and simulate at a tenth of their size; needs --output")
	flag.BoolVar(&tuning.alone, "alone", false, "run only Lifeboat's turn of together, outage and staying, at one size; needs --output")
	flag.Uint64Var(&seed, "seed", 1, "the seed for which nodes die in together, and when")
	launch.Main("bench", func(ctx context.Context) error {
		return run(ctx, strings.FieldsFunc(*chosen, func(r rune) bool { return r == ',' }), *rounds, *output)
	})
}

func run(ctx context.Context, chosen []string, rounds int, output string) error {
	if rounds < 0 {
		return errors.New("--rounds must not be negative")
	}
	if tuning != (shortcuts{}) && filepath.Clean(output) == results.Published {
		return fmt.Errorf("--small and --alone give partial figures: name an --output other than %s", results.Published)
	}
	for _, name := range chosen {
		if !slices.Contains(rowNames(), name) {
			return fmt.Errorf("--rows: %q is none of %s", name, strings.Join(rowNames(), ", "))
		}
	}
	origin := results.ReadOrigin(ctx)
	for _, r := range rows {
		if !slices.Contains(chosen, r.name) {
			continue
		}
		log.Printf("Measuring %s", r.name)
		figures, err := r.measure(ctx, cmp.Or(rounds, r.rounds))
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		if err := saveResult(output, result{Row: r.name, Finished: time.Now().UTC().Truncate(time.Second), Origin: origin, Figures: figures}); err != nil {
			return err
		}
	}
	all, err := loadResults(output)
	if err != nil {
		return err
	}
	engines, err := engineFigures(output)
	if err != nil {
		return err
	}
	all = slices.Insert(all, 0, result{Row: "engines", Figures: engines})
	fmt.Print(describe(all))
	return saveChart(output, all)
}
