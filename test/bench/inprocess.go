package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// goBenchmark is a Go benchmark that has a small case and a large one.
type goBenchmark struct {
	pkg, name string
	cases     [2]string
	// timeUnit is in nanoseconds.
	timeUnit float64
}

func measureQuotaCheck(ctx context.Context, m method) ([]figure, error) {
	b := goBenchmark{pkg: "internal/quota/ledger", name: "QuotaCheck", cases: [2]string{"pods=100", "pods=100000"}, timeUnit: 1e3}
	times, _, err := b.run(ctx, m.Rounds)
	if err != nil {
		return nil, err
	}
	// "The same" allows for the noise between two runs of one case.
	return []figure{{Title: "Quota check for one pod", Unit: "µs", Series: times, Targets: []target{ratio(times[1], times[0], 1.1)}}}, nil
}

func measureVerdicts(ctx context.Context, m method) ([]figure, error) {
	b := goBenchmark{pkg: "internal/judge", name: "Verdicts", cases: [2]string{"nodes=500", "nodes=5000"}, timeUnit: 1e6}
	times, memory, err := b.run(ctx, m.Rounds)
	if err != nil {
		return nil, err
	}
	return []figure{
		{Title: "Verdicts with a tenth of the nodes down: time", Unit: "ms", Series: times, Targets: []target{ratio(times[1], times[0], 12)}},
		{Title: "Verdicts with a tenth of the nodes down: allocated", Unit: "MB", Series: memory, Targets: []target{ratio(memory[1], memory[0], 12)}},
	}, nil
}

// run starts a process for each sample, since go test -count would not interleave the cases.
func (b goBenchmark) run(ctx context.Context, rounds int) (times, megabytes []series, err error) {
	dir, err := os.MkdirTemp("", "lifeboat-bench")
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary := filepath.Join(dir, "test")
	if output, err := exec.CommandContext(ctx, "go", "test", "-vet=off", "-c", "-o", binary, "lifeboat.dev/lifeboat/"+b.pkg).CombinedOutput(); err != nil {
		return nil, nil, fmt.Errorf("building the benchmark: %w\n%s", err, output)
	}
	for _, name := range b.cases {
		times, megabytes = append(times, series{Name: name, Ours: true}), append(megabytes, series{Name: name, Ours: true})
	}
	err = takeTurns(rounds, len(b.cases), func(i int) error {
		nanoseconds, bytes, err := runCase(ctx, binary, fmt.Sprintf("^Benchmark%s$/^%s$", b.name, b.cases[i]))
		times[i].add(nanoseconds / b.timeUnit)
		megabytes[i].add(bytes / 1e6)
		return err
	})
	return times, megabytes, err
}

var benchmarkLine = regexp.MustCompile(`(\S+) ns/op\s+(\S+) B/op`)

func runCase(ctx context.Context, binary, pattern string) (nanoseconds, bytes float64, err error) {
	output, err := exec.CommandContext(ctx, binary, "-test.run=^$", "-test.benchmem", "-test.benchtime=2s", "-test.bench="+pattern).CombinedOutput()
	match := benchmarkLine.FindStringSubmatch(string(output))
	if err != nil || match == nil {
		return 0, 0, errors.Join(err, fmt.Errorf("%s gave no result:\n%s", pattern, output))
	}
	nanoseconds, timeErr := strconv.ParseFloat(match[1], 64)
	bytes, bytesErr := strconv.ParseFloat(match[2], 64)
	return nanoseconds, bytes, errors.Join(timeErr, bytesErr)
}
