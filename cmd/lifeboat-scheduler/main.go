// Command lifeboat-scheduler is kube-scheduler with TerminatingAwareQuota.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"lifeboat.dev/lifeboat/internal/cmd/scheduler"
)

func main() {
	os.Exit(cli.Run(scheduler.NewCommand()))
}
