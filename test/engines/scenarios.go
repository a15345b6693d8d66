package main

import (
	"slices"
	"time"
)

// help is the half of Lifeboat that looks after a job.
type help int

const (
	noHelp help = iota
	deschedulerHelp
	schedulerHelp
)

// scenario is one way to run a job. Its files are in docs/examples, so that the
// documentation shows what was measured.
type scenario struct {
	name      string
	newEngine func() engine
	settings  []string
	quota     string
	help      help
	backlog   backlog
	// losesMaster marks a job whose master runs as the pod of a Deployment, on the node that dies.
	losesMaster bool
	tuning      tuning
	// untilUnknown marks a job that is compared with its node turning Unknown, which may come long after its recovery.
	untilUnknown bool
	// peer names the scenario that this one is compared with.
	peer string
	// stuck marks a job that is expected to stay down for minutes.
	stuck bool
}

// tuning is how a cluster differs from Kubernetes' defaults and the chart's streaming values. A zero changes nothing.
type tuning struct {
	leaseDuration   time.Duration
	unansweredAfter time.Duration
}

// fastest has the least unansweredAfter that is allowed, and kubelets that renew their Leases every 2 s.
var fastest = tuning{leaseDuration: 8 * time.Second, unansweredAfter: 3 * time.Second}

var (
	flinkDefault = []string{"flink-config.yaml"}
	flinkFast    = []string{"flink-config.yaml", "flink-config-fast.yaml"}
	sparkDefault = []string{"spark-defaults.conf"}
)

var scenarios = []scenario{
	{name: "flink-no-quota", newEngine: newFlink, settings: flinkDefault},
	{name: "flink-quota-no-help", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", peer: "flink-no-quota", stuck: true},
	{name: "flink-quota-descheduler", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", help: deschedulerHelp, peer: "flink-no-quota"},
	{name: "flink-quota-descheduler-3s", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", help: deschedulerHelp, tuning: fastest, peer: "flink-no-quota"},

	{name: "flink-jobmanager-no-help", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", losesMaster: true, stuck: true},
	{name: "flink-jobmanager-descheduler", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", losesMaster: true, help: deschedulerHelp, untilUnknown: true},

	{name: "flink-15s-no-quota", newEngine: newFlink, settings: flinkFast},
	{name: "flink-15s-quota-descheduler", newEngine: newFlink, settings: flinkFast, quota: "flink-resourcequota.yaml", help: deschedulerHelp, peer: "flink-15s-no-quota"},
	{name: "flink-15s-quota-scheduler", newEngine: newFlink, settings: flinkFast, quota: "flink-schedulingquota.yaml", help: schedulerHelp, peer: "flink-15s-no-quota"},
	{name: "flink-15s-backlog", newEngine: newFlink, settings: flinkFast, quota: "flink-schedulingquota.yaml", help: schedulerHelp, backlog: keptOut, peer: "flink-15s-quota-scheduler"},
	{name: "flink-15s-backlog-unreserved", newEngine: newFlink, settings: flinkFast, quota: "flink-schedulingquota.yaml", help: schedulerHelp, backlog: letIn, stuck: true},

	{name: "spark-no-quota", newEngine: newSpark, settings: sparkDefault, stuck: true},
	{name: "spark-quota-no-help", newEngine: newSpark, settings: sparkDefault, quota: "spark-resourcequota.yaml", peer: "spark-no-quota", stuck: true},
	{name: "spark-quota-descheduler", newEngine: newSpark, settings: sparkDefault, quota: "spark-resourcequota.yaml", help: deschedulerHelp, peer: "spark-no-quota", untilUnknown: true},
}

// byTuning splits the scenarios into groups that can share a cluster.
func byTuning(chosen []scenario) (groups [][]scenario) {
	for _, s := range chosen {
		if i := slices.IndexFunc(groups, func(group []scenario) bool { return group[0].tuning == s.tuning }); i >= 0 {
			groups[i] = append(groups[i], s)
		} else {
			groups = append(groups, []scenario{s})
		}
	}
	return groups
}

func anyNeeds(chosen []scenario, half help) bool {
	return slices.ContainsFunc(chosen, func(s scenario) bool { return s.help == half })
}
