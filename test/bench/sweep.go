package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/launch"
)

const (
	strandedPods = 250
	deadNode     = "dead"
)

// measureSweep times one pass from before its process starts, against a client
// that is already connected and checks nothing.
func measureSweep(ctx context.Context, c *cluster.Cluster, m method) ([]figure, error) {
	if err := killOneOfTwo(ctx, c); err != nil {
		return nil, err
	}
	all := []series{{Name: "Lifeboat", Ours: true}, {Name: fmt.Sprint(workers, " bare workers")}}
	sweeps := []func(context.Context, *cluster.Cluster) error{sweepByPass, sweepByHand}
	err := takeTurns(m.Rounds, len(all), func(i int) error {
		took, err := timeSweep(ctx, c, sweeps[i])
		all[i].add(took.Seconds())
		return err
	})
	if err != nil {
		return nil, err
	}
	return []figure{{
		Title: fmt.Sprintf("Removing %d stranded pods", strandedPods), Unit: "s", Series: all,
		Targets: []target{ratio(all[0], all[1], 1.5)},
	}}, nil
}

func killOneOfTwo(ctx context.Context, c *cluster.Cluster) error {
	if _, err := c.AddNode(ctx, "survivor", nil, nil); err != nil {
		return err
	}
	node, err := c.AddNode(ctx, deadNode, nil, nil)
	if err != nil {
		return err
	}
	node.Kill()
	return node.WaitTaint(ctx, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
}

// timeSweep strands the pods, and returns the time until a watch sees the last one go.
func timeSweep(ctx context.Context, c *cluster.Cluster, sweep func(context.Context, *cluster.Cluster) error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	if err := strandPods(ctx, c); err != nil {
		return 0, err
	}
	removed, err := tallyRemovals(ctx, c)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := sweep(ctx, c); err != nil {
		return 0, err
	}
	err = cluster.Eventually(ctx, "every pod to be removed", removed.reaches(strandedPods))
	_, last := removed.span()
	return last.Sub(start), err
}

func strandPods(ctx context.Context, c *cluster.Cluster) error {
	return inParallel(ctx, strandedPods, func(ctx context.Context, i int) error {
		name := fmt.Sprint("pod-", i)
		if err := createRunningPod(ctx, c, name, deadNode); err != nil {
			return err
		}
		return c.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(ctx, name, metav1.DeleteOptions{})
	})
}

func sweepByPass(ctx context.Context, c *cluster.Cluster) error {
	_, err := runPass(ctx, c, launch.Descheduler{Policy: ourPolicy("forceRemoveAfter: 0s")})
	return err
}

func sweepByHand(ctx context.Context, c *cluster.Cluster) error {
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + deadNode})
	if err != nil {
		return err
	}
	return inParallel(ctx, len(list.Items), func(ctx context.Context, i int) error {
		if err := markFailed(ctx, c, &list.Items[i]); err != nil {
			return err
		}
		return forceDelete(ctx, c, &list.Items[i])
	})
}

func markFailed(ctx context.Context, c *cluster.Cluster, pod *corev1.Pod) error {
	patch, err := failedPatch(pod)
	if err != nil {
		return err
	}
	_, err = c.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func forceDelete(ctx context.Context, c *cluster.Cluster, pod *corev1.Pod) error {
	options := metav1.NewDeleteOptions(0)
	options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
	return c.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
}

// failedPatch sets the same fields as the descheduler's.
func failedPatch(pod *corev1.Pod) ([]byte, error) {
	const reason, message = "DeletionByHand", "The benchmark removed this pod: its node is down"
	pod.Status.ContainerStatuses[0].Resources = nil
	status, err := json.Marshal(corev1.PodStatus{
		Phase: corev1.PodFailed, Reason: reason, Message: message, ContainerStatuses: pod.Status.ContainerStatuses,
		Conditions: []corev1.PodCondition{{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now(),
		}},
	})
	return fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, pod.UID, status), err
}
