//go:build linux

// Command nodes installs the chart on real kubelets, makes nodes fail, and judges
// Lifeboat by the containers' own records of when they ran. Run it through
// hack/test-nodes.sh, which builds the kubelet and the images and unpacks the runtime.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"path/filepath"

	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
)

type options struct {
	scenarios string
	logDir    string
	loosen    bool
	check     bool
}

// scenario runs on a cluster of its own.
type scenario struct {
	name string
	run  func(context.Context, options) error
}

var scenarios = []scenario{
	{"run-once", runOnce},
	{"power-loss", powerLoss},
	{"false-alarms", falseAlarms},
}

func main() {
	realnode.RunHelper()
	var o options
	flag.StringVar(&o.scenarios, "scenarios", "", "run only the scenarios that match this `regexp`")
	flag.StringVar(&o.logDir, "logs", filepath.Join(".cache", "nodes", "logs"), "`directory` for the logs of the nodes and of Lifeboat")
	flag.BoolVar(&o.loosen, "loosen", false, "run run-once with forceRemove: All, to see the checks fail")
	flag.BoolVar(&o.check, "check", false, "only say whether this machine can run real nodes")
	launch.Main("nodes", func(ctx context.Context) error {
		return realnode.Isolate(ctx, func(ctx context.Context) error { return runScenarios(ctx, o) })
	})
}

func runScenarios(ctx context.Context, o options) error {
	chosen, err := launch.ChooseScenarios(o.scenarios, scenarios, func(s scenario) string { return s.name })
	if err != nil || o.check {
		return err
	}
	var failures []error
	for _, s := range chosen {
		log.Printf("Scenario %s", s.name)
		own := o
		own.logDir = filepath.Join(o.logDir, s.name)
		if err := s.run(ctx, own); err != nil {
			failures = append(failures, fmt.Errorf("%s, whose logs are in %s: %w", s.name, own.logDir, err))
		} else {
			fmt.Printf("\nPASS: %s\n", s.name)
		}
	}
	return errors.Join(failures...)
}
