package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat.dev/lifeboat/test/stats"
)

// listedViolations is how many violations of each invariant a failed run prints.
const listedViolations = 10

type report struct {
	options
	*findings
	outages  [][]outage
	programs []role
	// recovery is what was still wrong at the end, if anything.
	recovery error
}

// role is a program, under the name of what it did.
type role struct {
	name string
	*program
}

func (r report) String() string {
	text := fmt.Appendf(nil, "Soak of %v from seed %d: %d nodes, %d workloads.\n", r.duration, r.seed, nodeCount, len(workloads))
	if r.loosen {
		text = append(text, "The settings were loosened, so the checks should fail.\n"...)
	}
	text = r.appendOutages(text)
	text = append(text, "\nWORK\tCOUNT\n"...)
	for _, w := range requiredWork {
		text = fmt.Appendf(text, "%s\t%d\n", w, r.done[w])
	}
	text = append(text, "\nINVARIANT\tWRITES CHECKED\tVIOLATIONS\n"...)
	for _, i := range invariants {
		text = fmt.Appendf(text, "%s\t%d\t%d\n", i, r.checked[i], len(r.violations[i]))
	}
	text = r.appendGauges(text)
	if r.check() == nil {
		text = append(text, "\nPASS: every workload is back at full strength, no charge or reservation is left over, and every check held.\n"...)
	}
	return stats.Table(text)
}

func (r report) appendOutages(text []byte) []byte {
	counts := map[fault]int{}
	for _, o := range slices.Concat(r.outages...) {
		counts[o.fault]++
	}
	text = append(text, "\nOUTAGE\tCOUNT\n"...)
	for _, f := range faults {
		text = fmt.Appendf(text, "%s\t%d\n", f, counts[f])
	}
	return text
}

func (r report) appendGauges(text []byte) []byte {
	text = fmt.Appendf(text, "\nPROGRAM\tREAD FOR\tMEDIAN IN QUARTER\t1\t2\t3\t4\t4 OVER 2 (AT MOST %.2f)\n", allowedGrowth)
	for _, p := range r.programs {
		for _, g := range gauges {
			q := p.quarters(g)
			text = fmt.Appendf(text, "%s\t%v\t%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.2f\n", p.name, p.monitored.Round(time.Second), g.label, q[0], q[1], q[2], q[3], p.growth(g))
		}
	}
	return text
}

func (r report) check() error {
	errs := []error{r.recovery}
	for _, i := range invariants {
		if violations := r.violations[i]; len(violations) > 0 {
			first := violations[:min(len(violations), listedViolations)]
			errs = append(errs, fmt.Errorf("%q was broken %d times, first by:\n  %s", i, len(violations), strings.Join(first, "\n  ")))
		}
	}
	for _, w := range requiredWork {
		if r.done[w] == 0 {
			errs = append(errs, fmt.Errorf("%q is zero, so the run proves too little: try a longer one", w))
		}
	}
	for _, p := range r.programs {
		for _, g := range gauges {
			if growth := p.growth(g); growth > allowedGrowth {
				errs = append(errs, fmt.Errorf("%s of the %s grew %.2f times", g.metric, p.name, growth))
			}
		}
	}
	return errors.Join(errs...)
}
