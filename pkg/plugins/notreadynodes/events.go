package notreadynodes

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// The commands that these Events suggest hold only the names of nodes, namespaces
// and pods. The API server allows nothing in those that a shell would interpret.

// tell queues an Event, logs it, and reports whether it is news.
func (p *plugin) tell(ctx context.Context, event events.Event) bool {
	if !p.host.Events.Add(event) {
		return false
	}
	klog.FromContext(ctx).Info(event.Reason, strings.ToLower(event.Subject.Kind),
		klog.KRef(event.Subject.Namespace, event.Subject.Name), "message", text.Clean(event.Message))
	return true
}

// explain tells why a pod is left, from the time at which it would otherwise have gone.
func (p *plugin) explain(ctx context.Context, node *plan.Node, pod *plan.Pod, now time.Time) {
	if pod.Verdict.At.After(now) {
		p.wakeAt(pod.Verdict.At)
		return
	}
	switch pod.Verdict.Reason {
	case verdict.Exclusive, verdict.OptedOut:
		p.wakeAt(now.Add(retryLater)) // The namespace's annotation may change.
		p.tell(ctx, forceRemovalHeld(pod, node))
	case verdict.RemovalDisabled:
		p.tell(ctx, forceRemovalHeld(pod, node))
	case verdict.FinalizerBlocked:
		p.tell(ctx, finalizerBlocked(pod, node))
	case verdict.NodeLost, verdict.ToleratesTaint, verdict.CreatedAfterDown, verdict.EvictorProtected:
		if pod.Pod.Status.Phase == corev1.PodRunning {
			p.tell(ctx, nodeLost(pod, node))
		}
	default:
	}
}

func aboutNode(node *plan.Node) events.Event {
	return events.Event{Subject: events.Node(node.Object.Name, node.Object.UID), State: outage(node)}
}

func aboutPod(pod *corev1.Pod, node *plan.Node) events.Event {
	event := events.AboutPod(pod, events.Node(node.Object.Name, node.Object.UID))
	event.State = outage(node)
	return event
}

// outage tells one time that a node is down from the next.
func outage(node *plan.Node) string {
	return node.State.Since.UTC().Format(time.RFC3339)
}

func forceRemoved(pod *plan.Pod, node *plan.Node) events.Event {
	event := aboutPod(pod.Pod, node)
	event.Type, event.Reason, event.State = corev1.EventTypeNormal, "ForceRemoved", ""
	event.Message = fmt.Sprintf("Force-removed: %s. Repair or delete the node: kubectl describe node %s",
		pod.Verdict.Detail, node.State.Name)
	return event
}

func forceRemovalHeld(pod *plan.Pod, node *plan.Node) events.Event {
	namespace, name, v := pod.Pod.Namespace, pod.Pod.Name, pod.Verdict
	fence := "kubectl lifeboat fence " + node.State.Name
	annotate := fmt.Sprintf("kubectl annotate --overwrite pod -n %s %s %s=true", namespace, name, verdict.ForceRemoveAnnotation)
	var advice string
	switch v.Reason {
	case verdict.Exclusive:
		advice = fmt.Sprintf("If the node is powered off, run: %s. If a second copy does no harm, run: %s", fence, annotate)
	case verdict.OptedOut:
		advice = fmt.Sprintf("To allow it, take that annotation off, or set %s=true in its place. If the node is powered off, %s has Kubernetes remove it regardless", verdict.ForceRemoveAnnotation, fence)
	default:
		advice = fmt.Sprintf("If the node is powered off, %s has Kubernetes remove it. %s=true takes effect only under forceRemove: Replaceable", fence, verdict.ForceRemoveAnnotation)
	}
	return aboutPod(pod.Pod, node).Warn("ForceRemovalHeld", string(v.Reason),
		fmt.Sprintf("Not removed from down node %s: %s. %s", node.State.Name, v.Detail, advice))
}

func evictionBlocked(pod *corev1.Pod, node *plan.Node, v verdict.Verdict) events.Event {
	advice := "Ask the owner of that admission rule to let the pod go"
	switch {
	case v.Reason == verdict.EvictionLimit:
		advice = "It is tried again in the next cycle; raise the limit to recover faster"
	case strings.Contains(v.Detail, "DisruptionBudget") || strings.Contains(v.Detail, "disruption budget"):
		advice = "Relax the budget (unhealthyPodEvictionPolicy: AlwaysAllow lets unready pods go), or delete the pod yourself"
	}
	return aboutPod(pod, node).Warn("EvictionBlocked", string(v.Reason),
		fmt.Sprintf("Cannot leave down node %s: %s. %s.", node.State.Name, v.Detail, advice))
}

func finalizerBlocked(pod *plan.Pod, node *plan.Node) events.Event {
	return aboutPod(pod.Pod, node).Warn("FinalizerBlocked", "",
		fmt.Sprintf("Its compute quota is free, but %s. Check the controller that owns the finalizer, or add it to removeFinalizers in the policy.", pod.Verdict.Detail))
}

func nodeLost(pod *plan.Pod, node *plan.Node) events.Event {
	advice := "If it should move, delete it"
	if pod.Verdict.Reason == verdict.NodeLost {
		advice = "Repair the node, or delete the node if it is gone for good"
	}
	return aboutPod(pod.Pod, node).Warn("NodeLost", "",
		fmt.Sprintf("Shows Running, but node %s is down. It is left there: %s. %s.", node.State.Name, pod.Verdict.Detail, advice))
}

func brakeEngaged(node *plan.Node, v verdict.Verdict) events.Event {
	return aboutNode(node).Warn("BrakeEngaged", "",
		fmt.Sprintf("No pod is touched here: %s. Check the network and the control plane. If this node is powered off, run: kubectl lifeboat fence %s", v.Detail, node.State.Name))
}
