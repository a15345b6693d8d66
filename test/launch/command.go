// Package launch starts what the benchmark, the soak, the demo and the runs on real
// engines and kubelets have in common: a command, a cluster, and Lifeboat's programs.
//
// It imports none of Lifeboat's code, and knows the programs only as a user does.
package launch

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"syscall"
)

// Main parses the flags, calls run with a context that ends at Ctrl-C or SIGTERM, and exits.
func Main(name string, run func(context.Context) error) {
	flag.Parse()
	log.SetFlags(log.Ltime)
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "%s: %q is not a flag; --help lists them\n", name, flag.Arg(0))
		os.Exit(2)
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // A long run under nohup outlives its terminal.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err == nil:
		os.Exit(0)
	case interrupted && errors.Is(err, context.Canceled):
		fmt.Fprintf(os.Stderr, "\n%s: interrupted\n", name)
		os.Exit(128 + int(syscall.SIGINT))
	default:
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// ChooseScenarios returns those whose names match the value of --scenarios, and fails if none does.
func ChooseScenarios[S any](pattern string, all []S, name func(S) string) ([]S, error) {
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--scenarios: %w", err)
	}
	var chosen []S
	var names []string
	for _, s := range all {
		names = append(names, name(s))
		if matcher.MatchString(name(s)) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("--scenarios matches none of %v", names)
	}
	return chosen, nil
}
