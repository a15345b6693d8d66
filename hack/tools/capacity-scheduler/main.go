// Command capacity-scheduler is kube-scheduler with the CapacityScheduling plugin
// of scheduler-plugins, which the benchmark compares lifeboat-scheduler with.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"sigs.k8s.io/scheduler-plugins/pkg/capacityscheduling"
)

func main() {
	os.Exit(cli.Run(app.NewSchedulerCommand(app.WithPlugin(capacityscheduling.Name, capacityscheduling.New))))
}
