package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	nodeCount = 10

	holdAnnotation = "lifeboat.dev/hold"
	fencedTaint    = "lifeboat.dev/fenced"
	silentTaint    = "lifeboat.dev/silent"
	shutdownTaint  = "node.cloudprovider.kubernetes.io/shutdown"
)

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// fault is a way for a node to fail.
type fault string

const (
	death       fault = "death"
	fencedDeath fault = "death, then a fence"
	heldDeath   fault = "death under a hold"
	slowReturn  fault = "death, then only the Lease returns"
	cutOff      fault = "cut-off"
	noKubelet   fault = "only the kubelet stops"
	notReady    fault = "Ready=False"
	reboot      fault = "Ready=False with a stale shutdown taint"
)

var faults = []fault{death, fencedDeath, heldDeath, slowReturn, cutOff, noKubelet, notReady, reboot}

// outage is one fault of one node. Its times count from the start of the run.
type outage struct {
	fault fault
	// At turn comes the fence, or the Lease's return.
	begin, turn, end time.Duration
	// drain deletes the node's pods at the start, so that they are terminating
	// before any timer has run out, and under the brake.
	drain bool
}

// planOutages gives each node outages of its own, so that they overlap by chance.
// Some end before the node is seen to be down, and some just as its pods fall due.
func planOutages(seed uint64, duration time.Duration) [][]outage {
	plan := make([][]outage, nodeCount)
	for node := range plan {
		random := rand.New(rand.NewPCG(seed, uint64(node)))
		seconds := func(least, most float64) time.Duration {
			return time.Duration((least + random.Float64()*(most-least)) * float64(time.Second))
		}
		for begin := seconds(0, 45); ; {
			length := seconds(5, 32)
			if begin+length > duration {
				break
			}
			plan[node] = append(plan[node], outage{
				fault: faults[random.IntN(len(faults))], drain: random.IntN(3) == 0,
				begin: begin, turn: begin + length*3/5, end: begin + length,
			})
			begin += length + seconds(5, 55)
		}
	}
	return plan
}

func (s *soak) inflict(ctx context.Context, node *cluster.Kubelet, outages []outage) error {
	for _, o := range outages {
		for _, step := range []struct {
			at time.Duration
			do func(context.Context, *cluster.Kubelet, outage) error
		}{{o.begin, s.beginOutage}, {o.turn, turnOutage}, {o.end, endOutage}} {
			if err := cluster.SleepUntil(ctx, s.notes.Started.Add(step.at)); err != nil {
				return err
			}
			if err := step.do(ctx, node, o); err != nil {
				return fmt.Errorf("%s, %s: %w", node.Name, o.fault, err)
			}
		}
	}
	return nil
}

func (s *soak) beginOutage(ctx context.Context, node *cluster.Kubelet, o outage) (err error) {
	log.Printf("%s: %s, for %v", node.Name, o.fault, (o.end - o.begin).Round(time.Second))
	switch o.fault {
	case cutOff:
		node.CutOff()
	case noKubelet:
		node.Stop()
	case notReady:
		node.ReportNotReady()
	case reboot:
		node.ReportNotReady()
		err = addTaint(ctx, node, corev1.Taint{Key: shutdownTaint})
	case heldDeath:
		err = node.Update(ctx, func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, holdAnnotation, "soak") })
		node.Kill()
	default:
		node.Kill()
	}
	if err != nil || !o.drain {
		return err
	}
	return s.drain(ctx, node.Name)
}

func turnOutage(ctx context.Context, node *cluster.Kubelet, o outage) error {
	switch o.fault {
	case fencedDeath:
		return addTaint(ctx, node, corev1.Taint{Key: fencedTaint, TimeAdded: ptr.To(metav1.Now())})
	case slowReturn:
		node.RenewLeaseOnly()
	}
	return nil
}

// endOutage leaves the fence, which is the descheduler's to take off.
func endOutage(ctx context.Context, node *cluster.Kubelet, _ outage) error {
	node.Revive()
	if err := node.WaitReady(ctx, corev1.ConditionTrue); err != nil {
		return err
	}
	return node.Update(ctx, func(n *corev1.Node) {
		delete(n.Annotations, holdAnnotation)
		n.Spec.Taints = withoutTaint(n.Spec.Taints, shutdownTaint)
	})
}

func addTaint(ctx context.Context, node *cluster.Kubelet, taint corev1.Taint) error {
	taint.Effect = corev1.TaintEffectNoSchedule
	return node.Update(ctx, func(n *corev1.Node) { n.Spec.Taints = append(withoutTaint(n.Spec.Taints, taint.Key), taint) })
}

func withoutTaint(taints []corev1.Taint, key string) []corev1.Taint {
	return slices.DeleteFunc(taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// drain spares the workloads that have a backlog. If the node came back before it was
// seen to be down, their pods would end on a healthy node, and their room be anyone's.
func (s *soak) drain(ctx context.Context, node string) error {
	pods, err := s.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return err
	}
	var errs []error
	for _, pod := range pods.Items {
		if workloadIn(pod.Namespace).backlog > 0 {
			continue
		}
		if err := s.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
