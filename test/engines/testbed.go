package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	configv1alpha1 "k8s.io/component-base/config/v1alpha1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	// deschedulerLabel marks the nodes that the descheduler looks after, so that
	// jobs with and without it can share a control plane.
	deschedulerLabel = "test.lifeboat.dev/descheduler"
	// masterZone has the JobManagers and drivers that are not to die.
	masterZone = "masters"
)

// testbed is the cluster that the scenarios of one tuning share.
type testbed struct {
	*cluster.Cluster
	root string
	// logged has the processes whose output is saved, by file name.
	logged map[string]*cluster.Process
	mu     sync.Mutex
}

// withTestbed starts the halves of Lifeboat that the scenarios need, and saves the logs after use.
func withTestbed(ctx context.Context, chosen []scenario, logDir string, use func(context.Context, *testbed) error) error {
	root, err := cluster.Root()
	if err != nil {
		return err
	}
	if os.Getenv("JOB_DIR") == "" {
		return errors.New("run this through hack/test-engines.sh, which installs the engines")
	}
	log.Print("starting the control plane")
	bed := &testbed{root: root, logged: map[string]*cluster.Process{}}
	tuning := chosen[0].tuning
	options := cluster.Options{DefaultTimers: true, LeaseDuration: tuning.leaseDuration, Runtime: bed.runPod}
	return launch.WithCluster(ctx, options, func(ctx context.Context, c *cluster.Cluster) error {
		bed.Cluster = c
		_, err := bed.AddNode(ctx, masterZone, cluster.Zone(masterZone), nil)
		if err == nil && anyNeeds(chosen, deschedulerHelp) {
			err = bed.startDescheduler(ctx, tuning)
		}
		if err == nil && anyNeeds(chosen, schedulerHelp) {
			err = bed.startScheduler(ctx)
		}
		if err == nil {
			err = use(ctx, bed)
		}
		return errors.Join(err, bed.saveLogs(logDir))
	})
}

// startDescheduler runs it with the policy of the chart's streaming values.
func (b *testbed) startDescheduler(ctx context.Context, t tuning) error {
	logName := "lifeboat-descheduler"
	var beside []string
	if t.unansweredAfter > 0 {
		beside, logName = []string{fmt.Sprint("unansweredAfter: ", t.unansweredAfter)}, fmt.Sprint(logName, "-", t.unansweredAfter)
	}
	policy, err := launch.StreamingPolicy(beside...)
	if err != nil {
		return err
	}
	policy += fmt.Sprintf("nodeSelector: %s=true\n", deschedulerLabel)
	descheduler, err := launch.Descheduler{Policy: policy, Interval: 5 * time.Minute}.Start(b.Cluster)
	if err != nil {
		return err
	}
	b.keepLog(logName, descheduler.Process)
	return descheduler.WaitOutput(ctx, "Probing the nodes' machines")
}

// startScheduler also applies the chart's admission policies. They set the
// TaskManagers' schedulerName: Flink reads a pod template only from a fixed path
// in its image.
func (b *testbed) startScheduler(ctx context.Context) error {
	policies, err := launch.Run(ctx, b.Cluster, launch.Helm, "template", "lifeboat", "manifests/chart", "--namespace=lifeboat-system",
		"--show-only=templates/scheduler/admission.yaml", "--set=admissionPolicies.enabled=true",
		"--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy")
	if err != nil {
		return err
	}
	if err := errors.Join(b.Apply(ctx, "manifests/crd"), b.ApplyYAML(ctx, policies)); err != nil {
		return err
	}
	scheduler, err := launch.Scheduler{LeaderElection: configv1alpha1.LeaderElectionConfiguration{LeaderElect: ptr.To(true)}}.Start(b.Cluster)
	if err != nil {
		return err
	}
	b.keepLog(scheduler.Name(), scheduler.Process)
	return nil
}

func (b *testbed) example(name string) string {
	return filepath.Join(b.root, "docs", "examples", name)
}

func (b *testbed) keepLog(name string, process *cluster.Process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.logged[name] = process
}

func (b *testbed) saveLogs(dir string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for name, process := range b.logged {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name+".log"), []byte(process.Output()), 0o600))
	}
	return errors.Join(errs...)
}
