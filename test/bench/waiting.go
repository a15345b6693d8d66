package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	waitingPods  = 5000
	waitingNodes = 100
	// fullNamespace has the quota and its pods. The probes are in the default namespace, which has none.
	fullNamespace = "full"
)

const quotaOfOnePod = `
apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata: {name: bench, namespace: ` + fullNamespace + `}
spec: {hard: {requests.cpu: "1"}}
`

// measureWaiting measures what pods that wait for a full quota cost the scheduler, and
// how long they delay a probe: a pod of another namespace. The peer is the same
// scheduler before they arrive, since they take minutes to settle and so come only once.
func measureWaiting(ctx context.Context, c *cluster.Cluster, m method) (figures []figure, err error) {
	r := &waitingRun{cluster: c, rounds: m.Rounds, pods: waitingPods, nodes: waitingNodes}
	if m.Tenth {
		r.pods /= 10
	}
	// The nodes that are yet to join have their Leases renewed too, so that none turns silent.
	leases, err := startRenewals(ctx, c, waitingNodes+2*m.Rounds, nodeName)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, leases.stop()) }()
	if err := r.start(ctx); err != nil {
		return nil, err
	}

	alone := series{Name: "no pod waiting", Ours: true}
	for range m.Rounds {
		delay, err := r.probe(ctx)
		if err != nil {
			return nil, err
		}
		alone.add(delay.Seconds())
	}
	joinsAlone, err := r.measureJoins(ctx, alone.Name)
	if err != nil {
		return nil, err
	}
	arrival, err := r.measureArrival(ctx, alone)
	if err != nil {
		return nil, err
	}
	joinsBeside, err := r.measureJoins(ctx, fmt.Sprintf("%d pods waiting", r.pods))
	if err != nil {
		return nil, err
	}
	if n := r.overQuota.count(); n > 0 {
		return nil, fmt.Errorf("%d pods had to wait, and were bound", n)
	}
	return slices.Concat([]figure{arrival}, joinsBeside.against(joinsAlone), []figure{r.unschedulableFigure()}), nil
}

// waitingRun is a scheduler and one full quota.
type waitingRun struct {
	cluster   *cluster.Cluster
	scheduler *launch.Program
	rounds    int
	// pods is how many are to wait, and nodes how many there are so far.
	pods, nodes int

	boundProbes *tally
	// These count the pods that are to wait.
	refused, unschedulable, overQuota *tally
}

// start returns once the quota is full and the scheduler is at work.
func (r *waitingRun) start(ctx context.Context) (err error) {
	c := r.cluster
	if err := errors.Join(createNodes(ctx, c, r.nodes), c.Apply(ctx, "manifests/crd"), c.CreateNamespace(ctx, fullNamespace)); err != nil {
		return err
	}
	running := cluster.NewPod(fullNamespace, "running", cluster.OnNode(nodeName(0)))
	if err := errors.Join(c.ApplyYAML(ctx, quotaOfOnePod), createAsRunning(ctx, c, running), r.startTallies(ctx)); err != nil {
		return err
	}
	// It keeps its default request limit, for which a pod's binding competes with other writes.
	if r.scheduler, err = (launch.Scheduler{Name: corev1.DefaultSchedulerName, Serve: true}).Start(c); err != nil {
		return err
	}
	_, err = r.probe(ctx)
	return err
}

func (r *waitingRun) startTallies(ctx context.Context) error {
	r.boundProbes, r.refused, r.unschedulable, r.overQuota = newTally(), newTally(), newTally(), newTally()
	isUnschedulable := func(pod *corev1.Pod) bool {
		return cluster.ScheduledCondition(pod).Reason == corev1.PodReasonUnschedulable
	}
	return errors.Join(
		watchPods(ctx, r.cluster, metav1.NamespaceDefault, r.boundProbes.counting(isBound)),
		watchPods(ctx, r.cluster, fullNamespace,
			r.refused.counting(cluster.RefusedForQuota), r.unschedulable.counting(isUnschedulable), r.overQuota.counting(isBound)),
	)
}

// probe creates a pod, and returns the time from before that request until the pod is bound.
func (r *waitingRun) probe(ctx context.Context) (time.Duration, error) {
	pod := cluster.NewPod(metav1.NamespaceDefault, "probe")
	pod.Name, pod.GenerateName = "", "probe-"
	start := time.Now()
	pod, err := r.cluster.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return 0, err
	}
	var end time.Time
	err = r.scheduler.Await(ctx, schedulerPatience, pod.Name+" to be bound", func(context.Context) (bound bool, _ error) {
		end, bound = r.boundProbes.when(pod)
		return bound, nil
	})
	return end.Sub(start), err
}

// measureArrival creates the pods as fast as the API server takes them. It probes meanwhile,
// and during the much longer time in which the scheduler writes their conditions.
func (r *waitingRun) measureArrival(ctx context.Context, alone series) (figure, error) {
	arriving, marking := series{Name: "while they arrive", Ours: true}, series{Name: "while they get a status", Ours: true}
	var created atomic.Int64
	start := time.Now()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return r.probeAlong(running, func() int { return int(created.Load()) }, &arriving) })
	group.Go(func() error { return r.probeAlong(running, r.refused.count, &marking) })
	group.Go(func() error {
		defer func() { log.Printf("Created %d pods in %v", created.Load(), time.Since(start).Round(time.Second)) }()
		return inParallel(running, r.pods, func(ctx context.Context, i int) error {
			pod := cluster.NewPod(fullNamespace, fmt.Sprint("pod-", i))
			_, err := r.cluster.Client.CoreV1().Pods(fullNamespace).Create(ctx, pod, metav1.CreateOptions{})
			created.Add(1)
			return err
		})
	})
	if err := group.Wait(); err != nil {
		return figure{}, err
	}
	_, last := r.refused.span()
	log.Printf("Each said why it waits after %v", last.Sub(start).Round(time.Second))
	return figure{
		Title: fmt.Sprintf("%d pods come to a full quota: another pod to its binding", r.pods), Unit: "s", Series: []series{arriving, marking, alone},
		Targets: []target{{Name: "slowest probe", Value: max(arriving.spread().Max, marking.spread().Max), Limit: 1}},
	}, nil
}

// probeAlong starts a probe at even steps of progress, the last when all pods are
// through. No probe waits for another, or a slow one would make the next miss its moment.
func (r *waitingRun) probeAlong(ctx context.Context, progress func() int, into *series) error {
	delays := make([]time.Duration, r.rounds)
	group, ctx := errgroup.WithContext(ctx)
	for i := range delays {
		group.Go(func() error {
			step := r.pods * (i + 1) / r.rounds
			err := r.scheduler.Await(ctx, schedulerPatience, fmt.Sprintf("%d pods to probe %s", step, into.Name), func(context.Context) (bool, error) {
				return progress() >= step, nil
			})
			if err == nil {
				delays[i], err = r.probe(ctx)
			}
			return err
		})
	}
	err := group.Wait()
	for _, delay := range delays {
		into.add(delay.Seconds())
	}
	return err
}

func (r *waitingRun) unschedulableFigure() figure {
	seen := series{Name: "Lifeboat", Ours: true}
	seen.add(float64(r.unschedulable.count()))
	return figure{
		Title: fmt.Sprintf("Of %d waiting pods, ever seen Unschedulable", r.pods), Unit: "pods", Series: []series{seen},
		Targets: []target{{Name: "in the whole run", Value: seen.spread().Max, Limit: 0}},
	}
}
