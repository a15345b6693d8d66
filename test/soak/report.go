package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat.dev/lifeboat/test/stats"
)

const (
	// listedEvents is how many events are printed for each invariant and excuse.
	listedEvents = 10
	// listedPods is how many of an exceeded quota's pods are printed, from the one that changed last.
	listedPods = 10
)

type report struct {
	options
	*findings
	outages  [][]outage
	network  []outage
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
	if r.load > 0 {
		text = fmt.Appendf(text, "It ran beside %d busy loops.\n", r.load)
	}
	if r.loosen {
		text = append(text, "The settings were loosened, so the checks should fail.\n"...)
	}
	text = r.appendOutages(text)
	text = r.appendTables(text)
	text = r.appendGauges(text)
	if r.check() == nil {
		text = append(text, "\nPASS: every workload is back at full strength, no charge or reservation is left over, and no invariant has a violation.\n"...)
	}
	return stats.Table(text)
}

func (f *findings) appendTables(text []byte) []byte {
	text = append(text, "\nWORK\tCOUNT\n"...)
	for _, w := range requiredWork {
		text = fmt.Appendf(text, "%s\t%d\n", w, f.done[w])
	}
	text = append(text, "\nINVARIANT\tWRITES CHECKED\tVIOLATIONS\n"...)
	for _, i := range invariants {
		text = fmt.Appendf(text, "%s\t%d\t%d\n", i, f.checked[i], len(f.violations[i]))
	}
	text = append(text, "\nREPORTED APART\tCOUNT\n"...)
	for _, why := range excuses {
		text = fmt.Appendf(text, "%s\t%d\n", why, len(f.excused[why]))
	}
	return text
}

// listExcused returns the events that are reported apart, with the lines that show them.
func (f *findings) listExcused() string {
	var text []byte
	for _, why := range excuses {
		if events := f.excused[why]; len(events) > 0 {
			text = fmt.Appendf(text, "\n%s, %s\n", why, list(events))
		}
	}
	return string(text)
}

func list(events []string) string {
	return fmt.Sprintf("%d times, first:\n  %s", len(events), strings.Join(events[:min(len(events), listedEvents)], "\n  "))
}

func (r report) appendOutages(text []byte) []byte {
	counts := map[fault]int{}
	for _, o := range append(slices.Concat(r.outages...), r.network...) {
		counts[o.fault]++
	}
	text = append(text, "\nOUTAGE\tCOUNT\n"...)
	for _, f := range slices.Concat(faults, blips, networkFaults) {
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

func (f *findings) check() error {
	var errs []error
	for _, i := range invariants {
		if violations := f.violations[i]; len(violations) > 0 {
			errs = append(errs, fmt.Errorf("%q was broken %s", i, list(violations)))
		}
	}
	for _, w := range requiredWork {
		if f.done[w] == 0 {
			errs = append(errs, fmt.Errorf("%q is zero, so the run proves too little: try a longer one", w))
		}
	}
	return errors.Join(errs...)
}

func (r report) check() error {
	errs := []error{r.recovery, r.findings.check()}
	for _, p := range r.programs {
		for _, g := range gauges {
			if growth := p.growth(g); growth > allowedGrowth {
				errs = append(errs, fmt.Errorf("%s of the %s grew %.2f times", g.metric, p.name, growth))
			}
		}
	}
	return errors.Join(errs...)
}
