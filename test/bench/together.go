package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	togetherNodes, togetherDead = 60, 10
	// Each team has a Deployment that fills its quota. That makes two pods for each node.
	togetherTeams, togetherReplicas = 6, 20
	// togetherPatience is what replacements that do not come are counted as. It ends before Kubernetes itself evicts.
	togetherPatience = 4 * time.Minute
)

// actingSooner are the arguments that the control goes without.
var actingSooner = []string{"silentAfter", "waitForTaint", "liveEvictAfter"}

// rackLoss is one turn, in which some nodes die at the same moment.
type rackLoss struct {
	control bool
	random  *rand.Rand
	// unknown and lastBound count from the death, to the first node's Unknown and to the last replacement on a live node.
	unknown, lastBound time.Duration
}

// measureTogether gives every turn a new cluster, at Kubernetes' default timers. A turn
// starts as soon as the one before it only waits for Kubernetes.
func measureTogether(ctx context.Context, m method) ([]figure, error) {
	turns := make([][]*rackLoss, 2)
	if m.Alone {
		turns = turns[:1]
	}
	group, running := errgroup.WithContext(ctx)
	err := takeTurns(m.Rounds, len(turns), func(i int) error {
		// Both turns of a round draw the same numbers.
		turn := &rackLoss{control: i == 1, random: rand.New(rand.NewPCG(seed, uint64(len(turns[i]))))}
		turns[i] = append(turns[i], turn)
		busy, done := context.WithCancel(running)
		group.Go(func() error {
			return launch.WithLargeCluster(running, cluster.Options{DefaultTimers: true}, func(ctx context.Context, c *cluster.Cluster) error {
				return turn.run(ctx, c, done)
			})
		})
		<-busy.Done()
		return running.Err()
	})
	if err := cmp.Or(group.Wait(), err); err != nil {
		return nil, err
	}
	ours, unknown := series{Name: "Lifeboat", Ours: true}, series{Name: "first node Unknown"}
	for _, turn := range turns[0] {
		ours.add(turn.lastBound.Seconds())
		unknown.add(turn.unknown.Seconds())
	}
	f := figure{Title: fmt.Sprintf("%d of %d nodes die: last replacement bound", togetherDead, togetherNodes), Unit: "s", Series: []series{ours}}
	f.compare(unknown, 0.5)
	if !m.Alone {
		control := series{Name: "waiting for the taint"}
		for _, turn := range turns[1] {
			control.add(turn.lastBound.Seconds())
		}
		f.Series = append(f.Series, control)
	}
	return []figure{f}, nil
}

// run calls onlyWaiting once other work on the machine can no longer spoil its figures.
func (r *rackLoss) run(ctx context.Context, c *cluster.Cluster, onlyWaiting func()) error {
	descheduler, err := r.prepare(ctx, c)
	if err != nil {
		return err
	}
	dead := sets.New[string]()
	for _, i := range r.random.Perm(togetherNodes)[:togetherDead] {
		dead.Insert(nodeName(i))
	}
	lost, spared, err := splitPods(ctx, c, dead)
	if err != nil {
		return err
	}
	// Until a dead node is tainted, the scheduler may send it a replacement, which must be replaced in its turn.
	replaced, misplaced := newTally(), newTally()
	removed, removalsErr := tallyRemovals(ctx, c)
	bindingsErr := watchPods(ctx, c, metav1.NamespaceAll,
		replaced.counting(func(pod *corev1.Pod) bool { return isBound(pod) && !dead.Has(pod.Spec.NodeName) }),
		misplaced.counting(func(pod *corev1.Pod) bool { return dead.Has(pod.Spec.NodeName) }))
	unknown, nodesErr := watchFirstUnknown(ctx, c, dead)
	sleepErr := cluster.SleepUntil(ctx, time.Now().Add(time.Duration(r.random.Int64N(int64(renewalPeriod)))))
	if err := errors.Join(removalsErr, bindingsErr, nodesErr, sleepErr); err != nil {
		return err
	}

	death := time.Now()
	for node := range dead {
		c.Kubelet(node).Kill()
	}
	if r.control {
		onlyWaiting()
	}
	r.lastBound = togetherPatience
	if err := descheduler.Await(ctx, togetherPatience, "every replacement to be bound", replaced.reaches(len(lost))); err == nil {
		_, last := replaced.span()
		r.lastBound = last.Sub(death)
	} else if descheduler.Exited() || ctx.Err() != nil {
		return err
	}
	onlyWaiting()
	select {
	case at := <-unknown:
		r.unknown = at.Sub(death)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(togetherPatience):
		return errors.New("no dead node turned Unknown")
	}
	firstRemoval, lastRemoval := removed.span()
	log.Printf("Control %t: first Unknown at %.1f s; removals from %.1f s to %.1f s; %d of %d pods replaced at %.1f s; %d replacements went to dead nodes first",
		r.control, r.unknown.Seconds(), firstRemoval.Sub(death).Seconds(), lastRemoval.Sub(death).Seconds(), replaced.count(), len(lost), r.lastBound.Seconds(), misplaced.count())
	for _, pod := range spared {
		if _, gone := removed.when(&pod); gone {
			return fmt.Errorf("pod %s was on a live node, and was removed", pod.Name)
		}
	}
	return nil
}

// prepare starts the descheduler first, so that it has seen every node's last renewal.
func (r *rackLoss) prepare(ctx context.Context, c *cluster.Cluster) (*launch.Program, error) {
	var without []string
	if r.control {
		without = actingSooner
	}
	descheduler, err := startStreamer(c, c.Kubeconfig, without...)
	if err != nil {
		return nil, err
	}
	err = descheduler.WaitUntil(ctx, "the descheduler to start", func(ctx context.Context) (bool, error) {
		_, err := costOf(ctx, descheduler)
		return true, err
	})
	if err != nil {
		return nil, err
	}
	if err := launch.AddNodesEvenly(ctx, c, nodePrefix, togetherNodes, nil); err != nil {
		return nil, err
	}
	return descheduler, inParallel(ctx, togetherTeams, func(ctx context.Context, i int) error {
		return deployTeam(ctx, c, fmt.Sprint("team-", i))
	})
}

func deployTeam(ctx context.Context, c *cluster.Cluster, namespace string) error {
	if err := c.CreateNamespace(ctx, namespace); err != nil {
		return err
	}
	deployment := cluster.NewDeployment(namespace, "workers", togetherReplicas, asApplication, asTaskManager)
	if _, err := c.Client.AppsV1().Deployments(namespace).Create(ctx, deployment, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := c.WaitRunning(ctx, namespace, deployment.Name, togetherReplicas); err != nil {
		return err
	}
	return createFullQuota(ctx, c, namespace, togetherReplicas)
}

// splitPods fails unless every node that is to die has a pod.
func splitPods(ctx context.Context, c *cluster.Cluster, dead sets.Set[string]) (lost, spared []corev1.Pod, err error) {
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	empty := dead.Clone()
	for _, pod := range pods.Items {
		if empty.Delete(pod.Spec.NodeName); dead.Has(pod.Spec.NodeName) {
			lost = append(lost, pod)
		} else {
			spared = append(spared, pod)
		}
	}
	if empty.Len() > 0 {
		return nil, nil, fmt.Errorf("nodes %v have no pod to lose", sets.List(empty))
	}
	return lost, spared, nil
}

// watchFirstUnknown sends the time at which the first of these nodes turns Unknown.
func watchFirstUnknown(ctx context.Context, c *cluster.Cluster, nodes sets.Set[string]) (<-chan time.Time, error) {
	first := make(chan time.Time, 1)
	report := sync.OnceFunc(func() { first <- time.Now() })
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	_, err := factory.Core().V1().Nodes().Informer().AddEventHandler(cluster.OnUpdate(func(_, node *corev1.Node) {
		if nodes.Has(node.Name) && cluster.ReadyStatus(node) == corev1.ConditionUnknown {
			report()
		}
	}))
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return first, errors.Join(err, ctx.Err())
}
