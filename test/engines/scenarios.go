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
	// replacedAfter is about how long after the death the replacement starts. It only keeps the
	// JVMs of different jobs from starting together.
	replacedAfter time.Duration
	// peer names the scenario that this one is compared with.
	peer string
	// stuck marks a job that is expected to stay down for minutes.
	stuck bool
}

// These are values of replacedAfter: for a job that waits 15 s from the last sign of life, and 50 s.
const (
	early = 10 * time.Second
	late  = 45 * time.Second
)

var (
	flinkDefault = []string{"flink-config.yaml"}
	flinkFast    = []string{"flink-config.yaml", "flink-config-fast.yaml"}
	sparkDefault = []string{"spark-defaults.conf"}
)

var scenarios = []scenario{
	{name: "flink-no-quota", newEngine: newFlink, settings: flinkDefault, replacedAfter: late},
	{name: "flink-quota-no-help", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", peer: "flink-no-quota", stuck: true},
	{name: "flink-quota-descheduler", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", help: deschedulerHelp, peer: "flink-no-quota", replacedAfter: early},

	{name: "flink-jobmanager-no-help", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", losesMaster: true, stuck: true},
	{name: "flink-jobmanager-descheduler", newEngine: newFlink, settings: flinkDefault, quota: "flink-resourcequota.yaml", losesMaster: true, help: deschedulerHelp, replacedAfter: late},

	{name: "flink-15s-no-quota", newEngine: newFlink, settings: flinkFast, replacedAfter: early},
	{name: "flink-15s-quota-descheduler", newEngine: newFlink, settings: flinkFast, quota: "flink-resourcequota.yaml", help: deschedulerHelp, peer: "flink-15s-no-quota", replacedAfter: early},
	{name: "flink-15s-quota-scheduler", newEngine: newFlink, settings: flinkFast, quota: "flink-schedulingquota.yaml", help: schedulerHelp, peer: "flink-15s-no-quota", replacedAfter: early},
	{name: "flink-15s-backlog", newEngine: newFlink, settings: flinkFast, quota: "flink-schedulingquota.yaml", help: schedulerHelp, backlog: keptOut, peer: "flink-15s-quota-scheduler", replacedAfter: early},
	{name: "flink-15s-backlog-unreserved", newEngine: newFlink, settings: flinkFast, quota: "flink-schedulingquota.yaml", help: schedulerHelp, backlog: letIn, stuck: true},

	{name: "spark-no-quota", newEngine: newSpark, settings: sparkDefault, stuck: true},
	{name: "spark-quota-no-help", newEngine: newSpark, settings: sparkDefault, quota: "spark-resourcequota.yaml", peer: "spark-no-quota", stuck: true},
	{name: "spark-quota-descheduler", newEngine: newSpark, settings: sparkDefault, quota: "spark-resourcequota.yaml", help: deschedulerHelp, peer: "spark-no-quota", replacedAfter: early},
}

func anyNeeds(chosen []scenario, half help) bool {
	return slices.ContainsFunc(chosen, func(s scenario) bool { return s.help == half })
}
