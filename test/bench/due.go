package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	// dueStagger keeps the trials from falling due together.
	dueStagger = 1500 * time.Millisecond
	// forceRemoveAfter is the default. The ReplicaSet backs off for all that time.
	forceRemoveAfter = time.Minute
	// duePatience is what a replacement that does not come is counted as.
	duePatience = 45 * time.Second
)

// dueGraces alternate. A pod is past twice the first by the time it is due.
var dueGraces = []time.Duration{5 * time.Second, 2 * time.Minute}

// dueTrial is a Deployment of one pod that fills its ResourceQuota.
type dueTrial struct {
	namespace string
	node      *cluster.Kubelet
	// byHand marks the peer, which force-deletes the pod when it is due.
	byHand bool
	pod    corev1.Pod
	delay  time.Duration
}

// measureDue strands two pods on each node, one for the descheduler and one for its peer.
// Each node is a round, and the rounds run side by side.
func measureDue(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	pairs, err := prepareDueTrials(ctx, c, m.Rounds)
	if err != nil {
		return nil, err
	}
	var scope []string
	for _, pair := range pairs {
		scope = append(scope, pair[0].namespace)
	}
	args := fmt.Sprintf("forceRemoveAfter: %v, maxNotReadyNodes: 100%%, namespaces: {include: [%s]}", forceRemoveAfter, strings.Join(scope, ", "))
	if _, err := (launch.Descheduler{Policy: ourPolicy(args), Interval: 5 * time.Minute}).Start(c); err != nil {
		return nil, err
	}

	group, running := errgroup.WithContext(ctx)
	for i, pair := range pairs {
		death := time.Now().Add(time.Duration(i) * dueStagger)
		for _, trial := range pair {
			group.Go(func() error { return trial.run(running, c, death) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	ours, plain := series{Name: "Lifeboat", Ours: true}, series{Name: "plain force delete"}
	for _, pair := range pairs {
		ours.add(pair[0].delay.Seconds())
		plain.add(pair[1].delay.Seconds())
	}
	return []figure{{
		Title: fmt.Sprintf("Removal due to replacement bound (cut off at %v)", duePatience), Unit: "s", Series: []series{ours, plain},
		Targets: []target{{Name: "slowest trial", Value: ours.spread().Max, Limit: 1}},
	}}, nil
}

func prepareDueTrials(ctx context.Context, c *cluster.Cluster, nodes int) ([][2]*dueTrial, error) {
	if _, err := c.AddNode(ctx, "survivor", nil, cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceCPU: "100"})); err != nil {
		return nil, err
	}
	pairs := make([][2]*dueTrial, nodes)
	return pairs, inParallel(ctx, nodes, func(ctx context.Context, i int) error {
		node, err := c.AddNode(ctx, nodeName(i), nil, nil)
		if err != nil {
			return err
		}
		pairs[i] = [2]*dueTrial{{namespace: fmt.Sprint("lifeboat-", i), node: node}, {namespace: fmt.Sprint("plain-", i), node: node, byHand: true}}
		for _, trial := range pairs[i] {
			if err := trial.prepare(ctx, c, dueGraces[i%len(dueGraces)]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *dueTrial) prepare(ctx context.Context, c *cluster.Cluster, grace time.Duration) error {
	if err := c.CreateNamespace(ctx, t.namespace); err != nil {
		return err
	}
	if err := c.CreateResourceQuota(ctx, cluster.NewResourceQuota(t.namespace, "full", map[corev1.ResourceName]string{corev1.ResourceRequestsCPU: "1"})); err != nil {
		return err
	}
	deployment := cluster.NewDeployment(t.namespace, "app", 1, cluster.PreferNode(t.node.Name), cluster.WithGrace(grace))
	if _, err := c.Client.AppsV1().Deployments(t.namespace).Create(ctx, deployment, metav1.CreateOptions{}); err != nil {
		return err
	}
	pods, err := c.WaitRunning(ctx, t.namespace, "app", 1)
	if err != nil {
		return err
	}
	if t.pod = pods[0]; t.pod.Spec.NodeName != t.node.Name {
		return fmt.Errorf("the pod of %s is on %s, not on %s", t.namespace, t.pod.Spec.NodeName, t.node.Name)
	}
	return nil
}

func (t *dueTrial) run(ctx context.Context, c *cluster.Cluster, death time.Time) error {
	bound := make(chan time.Time, 1)
	report := sync.OnceFunc(func() { bound <- time.Now() })
	if err := watchPods(ctx, c, t.namespace, onMatch(isBound, func(*corev1.Pod) { report() })); err != nil {
		return err
	}
	due, err := t.strand(ctx, c, death)
	if err != nil {
		return err
	}
	if err := cluster.SleepUntil(ctx, due); err != nil {
		return err
	}
	if t.byHand {
		if err := c.Client.CoreV1().Pods(t.namespace).Delete(ctx, t.pod.Name, *metav1.NewDeleteOptions(0)); err != nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duePatience):
		t.delay = duePatience
	case at := <-bound:
		if t.delay = at.Sub(due); t.delay < 0 {
			return fmt.Errorf("the replacement in %s came before the removal was due, so the quota was not full", t.namespace)
		}
	}
	return nil
}

// strand leaves the pod terminating on a dead node, and returns when its removal is due.
func (t *dueTrial) strand(ctx context.Context, c *cluster.Cluster, death time.Time) (time.Time, error) {
	if err := cluster.SleepUntil(ctx, death); err != nil {
		return time.Time{}, err
	}
	t.node.Kill()
	if err := c.Client.CoreV1().Pods(t.namespace).Delete(ctx, t.pod.Name, metav1.DeleteOptions{}); err != nil {
		return time.Time{}, err
	}
	var down time.Time
	err := cluster.Eventually(ctx, t.node.Name+" to turn Unknown", func(ctx context.Context) (bool, error) {
		node, err := c.Client.CoreV1().Nodes().Get(ctx, t.node.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown {
				down = condition.LastTransitionTime.Time
			}
		}
		return !down.IsZero(), nil
	})
	return down.Add(forceRemoveAfter), err
}
