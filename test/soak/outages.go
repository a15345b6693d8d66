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
	silentTaint    = "status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent"
	shutdownTaint  = "node.cloudprovider.kubernetes.io/shutdown"
)

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// fault is a way for a node to fail.
type fault string

const (
	death         fault = "death"
	fencedDeath   fault = "death, then a fence"
	heldDeath     fault = "death under a hold"
	slowReturn    fault = "death, then only the Lease returns"
	cutOff        fault = "cut-off"
	noKubelet     fault = "only the kubelet stops"
	notReady      fault = "Ready=False"
	reboot        fault = "Ready=False with a stale shutdown taint"
	unreadyDeath  fault = "Ready=False, then death"
	newAddress    fault = "cut-off, then an address that others have had"
	reusedAddress fault = "death, then another machine takes its address"
	noAddress     fault = "no address, then death"

	// These are blips, which last about as long as unansweredAfter at most.
	pause   fault = "a short pause"
	restart fault = "a kubelet's restart"
)

var (
	faults = []fault{death, fencedDeath, heldDeath, slowReturn, cutOff, noKubelet, notReady, reboot, unreadyDeath, newAddress, reusedAddress, noAddress}
	blips  = []fault{pause, restart}
)

// Each node has the stream of random numbers of its own number, and these follow.
const (
	freezeStream = nodeCount + iota
	networkStream
	hiddenNodesStream
	killStream
	pauseStream
)

func seconds(random *rand.Rand, least, most float64) time.Duration {
	return time.Duration((least + random.Float64()*(most-least)) * float64(time.Second))
}

// outage is one fault of one node. Its times count from the start of the run.
type outage struct {
	fault fault
	// At turn comes the second half of a fault that has one.
	begin, turn, end time.Duration
	// drain deletes the node's pods at the start, so that they are terminating
	// before any timer has run out, and under the brake.
	drain bool
}

// planOutages gives each node outages of its own, so that they overlap by chance.
// Some end before the node is seen to be down, and some just as its pods fall due.
func planOutages(seed uint64, duration time.Duration) [][]outage {
	plan := make([][]outage, nodeCount)
	// The faults take turns, so that a short run has them all.
	next := int(seed % uint64(len(faults)))
	for node := range plan {
		random := rand.New(rand.NewPCG(seed, uint64(node)))
		var healthyFrom time.Duration
		for begin := seconds(random, 0, 45); ; begin = healthyFrom + seconds(random, 5, 55) {
			plan[node] = append(plan[node], planBlips(random, healthyFrom, min(begin, duration))...)
			length := seconds(random, 5, 32)
			if begin+length > duration {
				break
			}
			o := outage{
				fault: faults[next%len(faults)], drain: random.IntN(3) == 0,
				begin: begin, turn: begin + length*3/5, end: begin + length,
			}
			if o.fault != fencedDeath && o.fault != slowReturn {
				o.turn = begin + seconds(random, 0.1, 2) // Before any timer has run out.
			}
			plan[node], healthyFrom = append(plan[node], o), o.end
			next++
		}
	}
	return plan
}

// planBlips fills a time with blips of any length and phase. Some follow each other so closely that no probe comes between.
func planBlips(random *rand.Rand, from, to time.Duration) (plan []outage) {
	for {
		begin := from + seconds(random, 0.1, []float64{1, 20, 20}[random.IntN(3)])
		o := outage{fault: blips[random.IntN(len(blips))], begin: begin, turn: begin}
		if o.fault == pause {
			o.end = begin + seconds(random, 0.1, promised.unansweredAfter.Seconds()+1)
		} else {
			o.end = begin + seconds(random, 1, promised.silentAfter.Seconds()+2.5)
		}
		if o.end > to {
			return plan
		}
		plan, from = append(plan, o), o.end
	}
}

func (s *soak) inflict(ctx context.Context, node *cluster.Kubelet, outages []outage) error {
	for _, o := range outages {
		for _, step := range []struct {
			at time.Duration
			do func(context.Context, *cluster.Kubelet, outage) error
		}{{o.begin, s.beginOutage}, {o.turn, s.turnOutage}, {o.end, endOutage}} {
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
	log.Printf("%s: %s, for %v", node.Name, o.fault, (o.end - o.begin).Round(100*time.Millisecond))
	switch o.fault {
	case pause:
		node.Pause(o.end - o.begin)
	case cutOff, newAddress:
		node.CutOff()
	case noKubelet, restart:
		node.Stop()
	case noAddress:
		err = node.ClearAddress(ctx)
	case notReady, unreadyDeath:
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

func (s *soak) turnOutage(ctx context.Context, node *cluster.Kubelet, o outage) error {
	switch o.fault {
	case fencedDeath:
		return addTaint(ctx, node, corev1.Taint{Key: fencedTaint, TimeAdded: ptr.To(metav1.Now())})
	case slowReturn:
		node.RenewLeaseOnly()
	case unreadyDeath, noAddress:
		node.Kill()
	case newAddress:
		return node.SetAddress(ctx, s.spare)
	case reusedAddress:
		return node.Machine.Set(cluster.Refusing)
	}
	return nil
}

// endOutage leaves the fence, which is the descheduler's to take off.
func endOutage(ctx context.Context, node *cluster.Kubelet, o outage) error {
	if o.fault == pause {
		return nil // It has ended by itself, with no renewal ahead of time.
	}
	node.Revive()
	if o.fault == newAddress || o.fault == noAddress {
		if err := node.SetAddress(ctx, node.Machine); err != nil {
			return err
		}
	}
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
