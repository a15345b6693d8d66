package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

// smallZone is the fewest nodes of which the brake lets one die.
const smallZone = 3

var atDefaultTimers = cluster.Options{DefaultTimers: true}

// zone is one trial's share of a control plane: simulated kubelets, the workers
// that run only on them, and a descheduler that sees only them.
type zone struct {
	cluster *cluster.Cluster
	name    string
	nodes   []*cluster.Kubelet
	// replicas are in the order of their start, so a leader is first.
	replicas []*launch.Program
}

// trial is a measurement in a zone of its own.
type trial interface {
	fmt.Stringer
	prepare(context.Context) error
	run(context.Context) error
}

// runTrials runs none before all are prepared, as preparing takes the CPU.
func runTrials[T trial](ctx context.Context, trials []T) error {
	for _, step := range []func(trial, context.Context) error{trial.prepare, trial.run} {
		group, running := errgroup.WithContext(ctx)
		for _, t := range trials {
			group.Go(func() error {
				if err := step(t, running); err != nil {
					return fmt.Errorf("%v: %w", t, err)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func newZone(c *cluster.Cluster, kind string, round int) *zone {
	return &zone{cluster: c, name: fmt.Sprint(kind, "-", round)}
}

func (z *zone) String() string { return z.name }

// selector matches the zone's nodes, and its workers.
func (z *zone) selector() string { return labels.FormatLabels(cluster.Zone(z.name)) }

func (z *zone) streamer(beside ...string) (launch.Descheduler, error) {
	descheduler, err := streamer(beside...)
	descheduler.Policy += fmt.Sprintf("nodeSelector: %q\n", z.selector())
	descheduler.Serve = false
	return descheduler, err
}

// startDescheduler comes before addNodes, so that it sees every node's last renewal.
func (z *zone) startDescheduler(beside ...string) error {
	descheduler, err := z.streamer(beside...)
	if err != nil {
		return err
	}
	program, err := descheduler.Start(z.cluster)
	z.replicas = []*launch.Program{program}
	return err
}

// startReplicas is startDescheduler for a leader and a standby.
func (z *zone) startReplicas(ctx context.Context, standbyKubeconfig string) error {
	descheduler, err := z.streamer()
	if err != nil {
		return err
	}
	descheduler.LeaderLease = z.name
	leader, err := startLeader(ctx, z.cluster, descheduler)
	if err != nil {
		return err
	}
	descheduler.Kubeconfig = standbyKubeconfig
	standby, err := descheduler.Start(z.cluster)
	z.replicas = []*launch.Program{leader, standby}
	return err
}

// descheduler returns the replica that must last the trial.
func (z *zone) descheduler() *launch.Program { return z.replicas[len(z.replicas)-1] }

func (z *zone) addNodes(ctx context.Context, count int) error {
	prefix := z.name + "-" + nodePrefix
	if err := launch.AddNodesEvenly(ctx, z.cluster, prefix, count, cluster.Zone(z.name)); err != nil {
		return err
	}
	for i := range count {
		z.nodes = append(z.nodes, z.cluster.Kubelet(fmt.Sprint(prefix, i)))
	}
	return nil
}

func (z *zone) awaitConnections(ctx context.Context) error {
	var all machines
	for _, node := range z.nodes {
		all = append(all, node.Machine)
	}
	return all.awaitConnections(ctx, z.replicas...)
}

// deployTeam makes a namespace with a Deployment of TaskManagers that fills its quota.
func (z *zone) deployTeam(ctx context.Context, team, replicas int, options ...cluster.PodOption) error {
	namespace := fmt.Sprint(z.name, "-team-", team)
	if err := z.cluster.CreateNamespace(ctx, namespace); err != nil {
		return err
	}
	options = append(options, asApplication, asTaskManager, cluster.WithLabels(cluster.Zone(z.name)), cluster.WithNodeSelector(cluster.Zone(z.name)))
	deployment := cluster.NewDeployment(namespace, "workers", int32(replicas), options...)
	if _, err := z.cluster.Client.AppsV1().Deployments(namespace).Create(ctx, deployment, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := z.cluster.WaitRunning(ctx, namespace, deployment.Name, replicas); err != nil {
		return err
	}
	return createFullQuota(ctx, z.cluster, namespace, replicas)
}

// populate adds the nodes, puts a worker on each of the first few, and waits until all are probed.
func (z *zone) populate(ctx context.Context, nodes, workers int) error {
	if err := z.addNodes(ctx, nodes); err != nil {
		return err
	}
	err := inParallel(ctx, workers, func(ctx context.Context, i int) error {
		return z.deployTeam(ctx, i, 1, cluster.PreferNode(z.nodes[i].Name))
	})
	if err != nil {
		return err
	}
	return z.awaitConnections(ctx)
}

// awaitPhase returns that long after the first node has next renewed its Lease.
func (z *zone) awaitPhase(ctx context.Context, phase time.Duration) error {
	start := time.Now()
	watching, cancel := context.WithTimeout(ctx, 3*renewalPeriod)
	defer cancel()
	watcher, err := z.cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Watch(watching, metav1.SingleObject(metav1.ObjectMeta{Name: z.nodes[0].Name, ResourceVersion: "0"}))
	if err != nil {
		return err
	}
	event, err := watchtools.UntilWithoutRetry(watching, watcher, func(event watch.Event) (bool, error) {
		lease, ok := event.Object.(*coordinationv1.Lease)
		return ok && lease.Spec.RenewTime.After(start), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to renew its Lease: %w", z.nodes[0].Name, errors.Join(err, ctx.Err()))
	}
	return cluster.SleepUntil(ctx, event.Object.(*coordinationv1.Lease).Spec.RenewTime.Add(phase))
}

// kill switches the nodes off, and returns when it began.
func (z *zone) kill(nodes sets.Set[string]) time.Time {
	death := time.Now()
	for node := range nodes {
		z.cluster.Kubelet(node).Kill()
	}
	return death
}

// spread returns step i of n even steps from first to last.
func spread(first, last time.Duration, i, n int) time.Duration {
	return first + (last-first)*time.Duration(i)/time.Duration(max(1, n-1))
}
