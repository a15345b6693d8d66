package main

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	// settlePatience bounds the wait for every staying pod's Event. The window then opens anyway.
	settlePatience = 2 * time.Minute
	quietWindow    = time.Minute
	newcomers      = 5
)

var (
	longOutage  = layout{nodes: 1000, down: 100, namespaces: 200}
	underBudget = map[string]string{"budget": "strict"}
)

// measureStaying measures what pods that must stay on down nodes cost while nothing
// changes, and how long they make another pod wait. Its peer has no such pods.
func measureStaying(ctx context.Context, m method) ([]figure, error) {
	size := longOutage.sizedFor(m)
	requests, logLines := series{Name: "Lifeboat", Ours: true}, series{Name: "Lifeboat", Ours: true}
	delays := []series{{Name: fmt.Sprintf("%d pods staying", size.pods()), Ours: true}, {Name: "no pod staying", Ours: true}}
	if m.Alone {
		delays = delays[:1]
	}
	err := takeTurns(m.Rounds, len(delays), func(i int) error {
		return launch.WithLargeCluster(ctx, withControllers("disruption-controller"), func(ctx context.Context, c *cluster.Cluster) error {
			run, err := startStayingRun(ctx, c, size, []int{size.pods(), 0}[i])
			if err != nil {
				return err
			}
			if run.staying > 0 {
				if err := run.measureQuiet(ctx, &requests, &logLines); err != nil {
					return err
				}
			}
			return run.measureNewcomers(ctx, &delays[i])
		})
	})
	if err != nil {
		return nil, err
	}
	title := fmt.Sprintf("%d pods stay on down nodes", size.pods())
	return []figure{{
		Title: title, Unit: "requests a second", Series: []series{requests},
		Targets: []target{{Name: "busiest window", Value: requests.spread().Max, Limit: 5}},
	}, {
		Title: title, Unit: "log lines a second", Series: []series{logLines},
		Targets: []target{{Name: "busiest window", Value: logLines.spread().Max, Limit: 0.1}},
	}, {
		Title: fmt.Sprintf("A newly due pod to its removal (cut off at %v)", duePatience), Unit: "s", Series: delays,
		Targets: []target{{Name: "slowest trial", Value: delays[0].spread().Max, Limit: 1}},
	}}, nil
}

// stayingRun is a descheduler at work on down nodes that have some staying pods.
type stayingRun struct {
	layout
	cluster     *cluster.Cluster
	descheduler *launch.Program
	staying     int
	removed     *tally
}

// startStayingRun returns once the descheduler has settled.
func startStayingRun(ctx context.Context, c *cluster.Cluster, l layout, staying int) (r *stayingRun, err error) {
	r = &stayingRun{layout: l, cluster: c, staying: staying}
	if err := r.createObjects(ctx); err != nil {
		return nil, err
	}
	if r.removed, err = tallyRemovals(ctx, c); err != nil {
		return nil, err
	}
	if r.descheduler, err = startStreamer(c); err != nil {
		return nil, err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	warned := tallyEvents(watching, c, "type="+corev1.EventTypeWarning+",reason!=RecoveryCheckFailed")
	if r.descheduler.Await(ctx, settlePatience, "every staying pod's Event", warned.reaches(staying)) != nil {
		log.Printf("Not settled after %v: %d of %d pods have their Event", settlePatience, warned.count(), staying)
	}
	// A first removal shows that the descheduler is at work, even if no pod stays.
	_, err = r.timeNewcomer(ctx, 0, duePatience)
	return r, err
}

func (r *stayingRun) createObjects(ctx context.Context) error {
	if err := r.create(ctx, r.cluster); err != nil {
		return err
	}
	if err := inParallel(ctx, r.staying, r.createStayingPod); err != nil {
		return err
	}
	err := inParallel(ctx, r.namespaces, func(ctx context.Context, i int) error {
		return createBudget(ctx, r.cluster, r.namespace(i), r.pods()/r.namespaces)
	})
	if err != nil {
		return err
	}
	return r.takeDown(ctx, r.cluster)
}

// createStayingPod gives each node and each namespace all four reasons to stay.
// Every pod has an engine's labels, so that it is judged at once and not after five minutes.
func (r *stayingRun) createStayingPod(ctx context.Context, i int) error {
	claim := fmt.Sprint("data-", i)
	reasons := [][]cluster.PodOption{
		{ownedBy("apps/v1", "StatefulSet")},
		{ownedBy("apps/v1", "ReplicaSet"), cluster.WithClaim(claim)},
		{ownedBy("apps/v1", "DaemonSet")},
		{ownedBy("apps/v1", "ReplicaSet"), cluster.WithLabels(underBudget)},
	}
	pod := r.newPod(i, append(reasons[(i+i/r.namespaces)%len(reasons)], asTaskManager)...)
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		_, err := r.cluster.Client.CoreV1().PersistentVolumeClaims(pod.Namespace).Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: claim},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceStorage: "1Gi"})},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return createAsRunning(ctx, r.cluster, pod)
}

// createBudget asks for as many pods as namespace i has in all, so it refuses every eviction.
func createBudget(ctx context.Context, c *cluster.Cluster, namespace string, minAvailable int) error {
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(namespace)
	budget, err := budgets.Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "strict"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:     &metav1.LabelSelector{MatchLabels: underBudget},
			MinAvailable: ptr.To(intstr.FromInt(minAvailable)),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return cluster.Eventually(ctx, "the budget of "+budget.Namespace+" to be counted", func(ctx context.Context) (bool, error) {
		counted, err := budgets.Get(ctx, budget.Name, metav1.GetOptions{})
		return err == nil && counted.Status.ObservedGeneration == counted.Generation, err
	})
}

func (r *stayingRun) measureQuiet(ctx context.Context, requests, logLines *series) error {
	before, err := costOf(ctx, r.descheduler)
	if err != nil {
		return err
	}
	if err := cluster.SleepUntil(ctx, before.at.Add(quietWindow)); err != nil {
		return err
	}
	after, err := costOf(ctx, r.descheduler)
	if err != nil {
		return err
	}
	log.Printf("Requests before the window %v, and after it %v", before.byMethod, after.byMethod)
	seconds := after.at.Sub(before.at).Seconds()
	requests.add((after.requests - before.requests) / seconds)
	logLines.add(float64(after.logLines-before.logLines) / seconds)
	return nil
}

func (r *stayingRun) measureNewcomers(ctx context.Context, delays *series) error {
	for n := 1; n <= newcomers; n++ {
		if err := cluster.SleepUntil(ctx, time.Now().Add(dueStagger)); err != nil {
			return err
		}
		delay, err := r.timeNewcomer(ctx, n, duePatience)
		if err != nil {
			return err
		}
		delays.add(delay.Seconds())
	}
	for i := range r.staying {
		if _, gone := r.removed.when(r.newPod(i)); gone {
			return fmt.Errorf("pod %d had to stay, and was removed", i)
		}
	}
	return nil
}

// timeNewcomer adds a TaskManager to down node n and deletes it, as its JobManager
// would. That makes its removal due. It returns the time from the deletion until
// the pod is gone, or patience if that runs out.
func (r *stayingRun) timeNewcomer(ctx context.Context, n int, patience time.Duration) (time.Duration, error) {
	pod := r.newPod(r.pods()+n*podsPerNode, asTaskManager, ownedBy("apps/v1", "Deployment"))
	if err := createAsRunning(ctx, r.cluster, pod); err != nil {
		return 0, err
	}
	due := time.Now()
	if err := r.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil {
		return 0, err
	}
	err := r.descheduler.Await(ctx, patience, pod.Name+" to be removed", func(context.Context) (bool, error) {
		_, gone := r.removed.when(pod)
		return gone, nil
	})
	if at, gone := r.removed.when(pod); gone {
		return at.Sub(due), nil
	}
	if r.descheduler.Exited() {
		return 0, err
	}
	return patience, ctx.Err()
}
