package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/util/flowcontrol"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
	"lifeboat.dev/lifeboat/test/stats"
)

const (
	// These are the descheduler's default request limit, which the bare workers keep too.
	requestsPerSecond = 200
	requestBurst      = 500

	removalPatience = 30 * time.Minute
	eventPatience   = 5 * time.Minute
)

var zoneOutage = layout{nodes: 1000, down: 300, namespaces: 200}

// rescuer removes the pods of an outage, and keeps what that took.
type rescuer struct {
	layout
	remove                                     func(*rescuer, context.Context, *cluster.Cluster, *tally) error
	first, last, requests, perPod, cpu, memory series
}

func newRescuer(l layout, s series, remove func(*rescuer, context.Context, *cluster.Cluster, *tally) error) *rescuer {
	return &rescuer{layout: l, remove: remove, first: s, last: s, requests: s, perPod: s, cpu: s, memory: s}
}

func newLifeboatRescuer(l layout) *rescuer {
	return newRescuer(l, series{Name: fmt.Sprintf("Lifeboat, %d pods", l.pods()), Ours: true}, (*rescuer).removeByDescheduler)
}

// measureOutage gives every turn a new cluster, so that none inherits another's Events and history.
func measureOutage(ctx context.Context, m method) ([]figure, error) {
	size := zoneOutage.sizedFor(m)
	ours := newLifeboatRescuer(size)
	all := []*rescuer{ours}
	var bare, small *rescuer
	if !m.Alone {
		bare = newRescuer(size, series{Name: fmt.Sprint(workers, " bare workers")}, (*rescuer).removeByHand)
		all = append(all, bare)
	}
	if !m.Alone && !m.Tenth {
		small = newLifeboatRescuer(size.tenth())
		all = append(all, small)
	}
	err := takeTurns(m.Rounds, len(all), func(i int) error {
		return launch.WithLargeCluster(ctx, withControllers("resourcequota-controller"), all[i].turn)
	})
	if err != nil {
		return nil, err
	}
	return outageFigures(ours, bare, small), nil
}

// outageFigures leaves out the comparison with a rescuer that is nil.
func outageFigures(ours, bare, small *rescuer) []figure {
	title := fmt.Sprintf("%d of %d nodes down: ", ours.down, ours.nodes)
	last := figure{Title: title + "last removal", Unit: "s", Series: []series{ours.last}}
	first := figure{Title: title + "first removal", Unit: "s", Series: []series{ours.first},
		Targets: []target{{Name: "from the process's start", Value: ours.first.spread().Median, Limit: 3}}}
	perPod := figure{Title: title + "cost of a removed pod", Unit: "requests", Series: []series{ours.perPod},
		Targets: []target{{Name: "up to the last Event", Value: ours.perPod.spread().Median, Limit: 6}}}
	requests := figure{Title: title + "cost in all", Unit: "requests", Series: []series{ours.requests}}
	cpu := figure{Title: title + "processor time", Unit: "CPU s", Series: []series{ours.cpu}}
	memory := figure{Title: title + "peak memory", Unit: "MiB", Series: []series{ours.memory}}
	if bare != nil {
		last.compare(bare.last, 2)
		// This judges the measurement: a busy machine slows the peer, which flatters Lifeboat.
		atTheLimit := float64(len(bareWrites)*bare.pods()-requestBurst) / requestsPerSecond
		last.Targets = append(last.Targets, target{Name: "bare workers over what the limit allows", Value: stats.Round(bare.last.spread().Median/atTheLimit, 4), Limit: 1.1})
		first.Series, perPod.Series = append(first.Series, bare.first), append(perPod.Series, bare.perPod)
	}
	if small != nil {
		requests.compare(small.requests, 12)
		cpu.compare(small.cpu, 12)
		memory.compare(small.memory, 12)
	}
	return []figure{last, first, perPod, requests, cpu, memory}
}

func (r *rescuer) turn(ctx context.Context, c *cluster.Cluster) error {
	if err := r.strandWorkers(ctx, c); err != nil {
		return err
	}
	removed, err := tallyRemovals(ctx, c)
	if err != nil {
		return err
	}
	log.Printf("%s: starting", r.last.Name)
	start := time.Now()
	if err := r.remove(r, ctx, c, removed); err != nil {
		return err
	}
	first, last := removed.span()
	r.first.add(first.Sub(start).Seconds())
	r.last.add(last.Sub(start).Seconds())
	log.Printf("%s: removals from %.1f s to %.1f s", r.last.Name, first.Sub(start).Seconds(), last.Sub(start).Seconds())
	return nil
}

// strandWorkers leaves running TaskManagers and executors on down nodes, under full quotas.
func (l layout) strandWorkers(ctx context.Context, c *cluster.Cluster) error {
	if err := l.create(ctx, c); err != nil {
		return err
	}
	// A namespace runs one engine.
	engines := [][]cluster.PodOption{{asTaskManager, ownedBy("apps/v1", "Deployment")}, {asExecutor, ownedBy("v1", "Pod")}}
	err := inParallel(ctx, l.pods(), func(ctx context.Context, i int) error {
		return createAsRunning(ctx, c, l.newPod(i, engines[i%len(engines)]...))
	})
	if err != nil {
		return err
	}
	// The quotas come after the pods, or admission would write one for each pod.
	err = inParallel(ctx, l.namespaces, func(ctx context.Context, i int) error {
		return createFullQuota(ctx, c, l.namespace(i), l.pods()/l.namespaces)
	})
	if err != nil {
		return err
	}
	return l.takeDown(ctx, c)
}

func createFullQuota(ctx context.Context, c *cluster.Cluster, namespace string, pods int) error {
	full := cluster.NewResourceQuota(namespace, "full", map[corev1.ResourceName]string{
		corev1.ResourceRequestsCPU: fmt.Sprint(pods), corev1.ResourceRequestsMemory: fmt.Sprint(2*pods, "Gi"),
	})
	if err := c.CreateResourceQuota(ctx, full); err != nil {
		return err
	}
	return cluster.Eventually(ctx, "the quota of "+namespace+" to be full", func(ctx context.Context) (bool, error) {
		counted, err := c.Client.CoreV1().ResourceQuotas(namespace).Get(ctx, full.Name, metav1.GetOptions{})
		return err == nil && quota.Equals(counted.Status.Used, full.Spec.Hard), err
	})
}

func (r *rescuer) removeByDescheduler(ctx context.Context, c *cluster.Cluster, removed *tally) error {
	descheduler, err := startStreamer(c)
	if err != nil {
		return err
	}
	defer descheduler.Kill()
	if err := descheduler.Await(ctx, removalPatience, "every pod to be removed", removed.reaches(r.pods())); err != nil {
		return err
	}
	// This watch starts only now, so that it takes no CPU from the removals.
	told := tallyEvents(ctx, c, "reason=ForceRemoved")
	if err := descheduler.Await(ctx, eventPatience, "every pod's ForceRemoved Event", told.reaches(r.pods())); err != nil {
		return err
	}
	spent, err := costAtLastEvent(ctx, descheduler)
	if err != nil {
		return err
	}
	log.Printf("%s: requests %v, %d log lines", r.last.Name, spent.byMethod, spent.logLines)
	r.requests.add(spent.requests)
	r.perPod.add(spent.requests / float64(r.pods()))
	r.cpu.add(spent.cpu.Seconds())
	r.memory.add(float64(spent.peakRSS) / (1 << 20))
	return nil
}

// costAtLastEvent waits for a second in which nothing is created, as Events of
// other reasons may follow the last ForceRemoved.
func costAtLastEvent(ctx context.Context, descheduler *launch.Program) (cost, error) {
	ctx, cancel := context.WithTimeout(ctx, eventPatience)
	defer cancel()
	var before cost
	for {
		latest, err := costOf(ctx, descheduler)
		if err != nil || latest.byMethod[http.MethodPost] == before.byMethod[http.MethodPost] {
			return before, err
		}
		if err := cluster.SleepUntil(ctx, time.Now().Add(time.Second)); err != nil {
			return before, fmt.Errorf("waiting for the last Event: %w", err)
		}
		before = latest
	}
}

var bareWrites = []func(context.Context, *cluster.Cluster, *corev1.Pod) error{evict, markFailed, forceDelete}

// removeByHand makes only the three writes for each pod, and checks nothing.
func (r *rescuer) removeByHand(ctx context.Context, c *cluster.Cluster, removed *tally) error {
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	limiter := flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, requestBurst)
	err = inParallel(ctx, len(list.Items), func(ctx context.Context, i int) error {
		for _, write := range bareWrites {
			if err := limiter.Wait(ctx); err != nil {
				return err
			}
			if err := write(ctx, c, &list.Items[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.perPod.add(float64(len(bareWrites)))
	return cluster.Eventually(ctx, "every pod to be removed", removed.reaches(r.pods()))
}

func evict(ctx context.Context, c *cluster.Cluster, pod *corev1.Pod) error {
	return c.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	})
}
