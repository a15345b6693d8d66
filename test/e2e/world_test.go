package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"lifeboat.dev/lifeboat/test/cluster"
)

// world is one test's part of a cluster.
type world struct {
	*testing.T
	*cluster.Cluster
	ctx context.Context

	zone      string
	namespace string
	nodes     []*cluster.Kubelet
	// victim is the first node, which is the one that tests take down.
	victim *cluster.Kubelet
}

var serial atomic.Int32

func uniqueName(prefix string) string { return fmt.Sprintf("%s%d", prefix, serial.Add(1)) }

func worldIn(t *testing.T, c *cluster.Cluster, nodes int) *world {
	w := &world{T: t, Cluster: c, ctx: t.Context(), zone: uniqueName("w")}
	w.must(cluster.TrackSources())
	for i := range nodes {
		node, err := c.AddNode(w.ctx, fmt.Sprintf("%s-node%d", w.zone, i), cluster.Zone(w.zone), nil)
		w.must(err)
		t.Cleanup(func() { w.report(node.Remove(w.ctx)) })
		w.nodes, w.victim = append(w.nodes, node), cmp.Or(w.victim, node)
	}
	return w.inNewNamespace()
}

// addStartingNode adds a node to the world's zone that has yet to turn Ready.
func (w *world) addStartingNode() *cluster.Kubelet {
	w.Helper()
	node, err := w.AddStartingNode(w.ctx, uniqueName(w.zone+"-new"), cluster.Zone(w.zone))
	w.must(err)
	w.Cleanup(func() { w.report(node.Remove(w.ctx)) })
	return node
}

// inNewNamespace returns the same world, seen from a new namespace.
func (w *world) inNewNamespace() *world {
	other := *w
	other.namespace = uniqueName(w.zone + "-ns")
	w.must(w.CreateNamespace(w.ctx, other.namespace))
	w.Cleanup(func() { w.report(w.RemoveWorkloads(w.ctx, other.namespace)) })
	return &other
}

// run runs a subtest in the same world.
func (w *world) run(name string, test func(w *world)) {
	w.T.Run(name, func(t *testing.T) {
		sub := *w
		sub.T = t
		test(&sub)
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) report(err error) {
	w.Helper()
	if err != nil {
		w.Error(err)
	}
}

func (w *world) eventually(what string, check func() bool) {
	w.Helper()
	w.must(cluster.Await(w.ctx, what, func(context.Context) (bool, error) { return check(), nil }))
}

func (w *world) contains(what, text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// received returns what a proxy's hook has sent by now.
func received[T any](w *world, sent <-chan T) T {
	w.Helper()
	if len(sent) == 0 {
		w.Fatal("the request was never made")
	}
	return <-sent
}

// down cuts off or kills nodes, and waits until Kubernetes has marked and tainted them.
func (w *world) down(how func(*cluster.Kubelet), nodes ...*cluster.Kubelet) {
	w.Helper()
	for _, node := range nodes {
		how(node)
	}
	for _, node := range nodes {
		w.must(node.WaitDown(w.ctx))
	}
}

func (w *world) killVictim() {
	w.Helper()
	w.down((*cluster.Kubelet).Kill, w.victim)
}

func (w *world) taint(node *cluster.Kubelet, taint corev1.Taint) {
	w.Helper()
	taint.Effect = corev1.TaintEffectNoSchedule
	w.must(node.Update(w.ctx, func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, taint) }))
}

func (w *world) hasTaint(node *cluster.Kubelet, key string) bool {
	w.Helper()
	n, err := w.Client.CoreV1().Nodes().Get(w.ctx, node.Name, metav1.GetOptions{})
	w.must(err)
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (w *world) kubectl(args ...string) string {
	w.Helper()
	out, err := w.Kubectl(w.ctx, append([]string{"-n", w.namespace}, args...)...)
	w.must(err)
	return out
}

// current returns that very pod as it is now, or nil if it is gone.
func (w *world) current(pod *corev1.Pod) *corev1.Pod {
	w.Helper()
	now, err := w.Client.CoreV1().Pods(pod.Namespace).Get(w.ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && now.UID != pod.UID {
		return nil
	}
	w.must(err)
	return now
}

func (w *world) expectGone(pods ...*corev1.Pod) {
	w.Helper()
	for _, pod := range pods {
		if now := w.current(pod); now != nil {
			w.Errorf("pod %s is still there, %s, with finalizers %v", pod.Name, now.Status.Phase, now.Finalizers)
		}
	}
}

func (w *world) awaitGone(pods ...*corev1.Pod) {
	w.Helper()
	for _, pod := range pods {
		w.eventually("pod "+pod.Name+" to go", func() bool { return w.current(pod) == nil })
	}
}

// expectKept checks that pods have been neither removed nor failed.
func (w *world) expectKept(pods ...*corev1.Pod) {
	w.Helper()
	for _, pod := range pods {
		if now := w.current(pod); now == nil {
			w.Errorf("pod %s was removed", pod.Name)
		} else if now.Status.Phase == corev1.PodFailed {
			w.Errorf("pod %s was marked Failed", pod.Name)
		}
	}
}

// expectUntouched checks that pods have not even been evicted.
func (w *world) expectUntouched(pods ...*corev1.Pod) {
	w.Helper()
	w.expectKept(pods...)
	for _, pod := range pods {
		if now := w.current(pod); now != nil && now.DeletionTimestamp != nil {
			w.Errorf("pod %s was evicted", pod.Name)
		}
	}
}

// events returns the Events of that reason about an object.
func (w *world) events(uid types.UID, reason string) []corev1.Event {
	w.Helper()
	list, err := w.Client.CoreV1().Events("").List(w.ctx, metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.uid=" + string(uid)})
	w.must(err)
	return list.Items
}

// expectEvent checks that there is exactly one such Event, told once.
func (w *world) expectEvent(uid types.UID, eventType, reason string, parts ...string) {
	w.Helper()
	events := w.events(uid, reason)
	if len(events) != 1 || events[0].Count != 1 || events[0].Type != eventType {
		w.Errorf("want one %s Event %s, got %v", eventType, reason, events)
		return
	}
	w.contains("the Event "+reason, events[0].Message, parts...)
}

func (w *world) awaitEvent(uid types.UID, reason string) {
	w.Helper()
	w.eventually("an Event "+reason, func() bool { return len(w.events(uid, reason)) > 0 })
}

// awaitAllowed waits until the authorizer, which learns of roles through a cache,
// lets a service account of this namespace do something.
func (w *world) awaitAllowed(account string, action authorizationv1.ResourceAttributes) {
	w.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: serviceaccount.MakeUsername(w.namespace, account), ResourceAttributes: &action,
	}}
	w.eventually(fmt.Sprintf("%s to be allowed to %s %s", account, action.Verb, action.Resource), func() bool {
		answer, err := w.Client.AuthorizationV1().SubjectAccessReviews().Create(w.ctx, review, create)
		return err == nil && answer.Status.Allowed
	})
}

func (w *world) uidOf(node *cluster.Kubelet) types.UID {
	w.Helper()
	n, err := w.Client.CoreV1().Nodes().Get(w.ctx, node.Name, metav1.GetOptions{})
	w.must(err)
	return n.UID
}
