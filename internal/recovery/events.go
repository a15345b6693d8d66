package recovery

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// emit writes and logs an Event unless that has been done, and reports whether the Event is new.
func (c *controller) emit(profile *judge.Profile, event events.Event) bool {
	isNew := c.Events.Add(c.ctx, event)
	if isNew {
		logger := klog.FromContext(c.ctx)
		if event.Owner != "" {
			logger = logger.WithValues("owner", event.Owner)
		}
		logger.Info(event.Reason, "profile", profile.Name, strings.ToLower(event.Subject.Kind),
			klog.KRef(event.Subject.Namespace, event.Subject.Name), "message", text.Clean(event.Message))
	}
	return isNew
}

// explain says why a pod is left, if that will last until someone acts.
func (s *nodeSync) explain(j *judge.Judgement) {
	node, pod, v := s.node.Object, j.Pod, j.Verdict
	switch group := v.Reason.Group(); {
	case group == verdict.GroupProtected:
		s.emit(j.Profile, about(node, pod).Warn("ForceRemovalHeld", string(v.Reason),
			fmt.Sprintf("Not removed from down node %s: %s. %s", node.Name, v.Detail, advice(pod, v))))
	case v.Reason == verdict.FinalizerBlocked:
		s.emit(j.Profile, about(node, pod).Warn("FinalizerBlocked", "", fmt.Sprintf("The pod's compute quota is free, but %s. %s.", v.Detail, advice(pod, v))))
	case s.node.Silent: // What follows is said once Kubernetes has called the node down.
	case v.Reason == verdict.WaitingForTaint && s.node.Time.Before(j.State.Since.Add(forecast.TaintInterval)):
		s.requeueAt(node.Name, j.State.Since.Add(forecast.TaintInterval))
	case v.Reason == verdict.WaitingForTaint:
		s.emit(j.Profile, about(node, pod).Warn("WaitingForTaint", "", fmt.Sprintf("Not evicted from down node %s: %s. %s", node.Name, v.Detail, advice(pod, v))))
	case group == verdict.GroupNeverEvicted && pod.Status.Phase == corev1.PodRunning:
		s.emit(j.Profile, nodeLost(node, pod, v))
	}
}

// block says what keeps a pod that is due.
func (s *nodeSync) block(t *task, v verdict.Verdict, advice string) {
	s.blocked[t.uid] = v.Reason
	condition := "down"
	if s.node.Silent {
		condition = "silent"
	}
	s.emit(t.profile, about(s.node.Object, t.pod).Warn("EvictionBlocked", string(v.Reason),
		fmt.Sprintf("The pod cannot leave %s node %s: %s. %s.", condition, s.node.Object.Name, v.Detail, advice)))
}

func advice(pod *corev1.Pod, v verdict.Verdict) string {
	return v.Reason.Advice(pod.Spec.NodeName, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
}

// about returns an Event for a pod, or for the node if pod is nil. Each time that
// the node goes down has Events of its own.
func about(node *corev1.Node, pod *corev1.Pod) events.Event {
	event := events.Event{Subject: events.Node(node.Name, node.UID)}
	if pod != nil {
		event = events.AboutPod(pod, event.Subject)
	}
	_, since := verdict.Readiness(node)
	event.State = since.UTC().Format(time.RFC3339)
	return event
}

func forceRemoved(node *corev1.Node, pod *corev1.Pod, v verdict.Verdict) events.Event {
	return about(node, pod).Report(corev1.EventTypeNormal, "ForceRemoved",
		fmt.Sprintf("Force-removed: %s. Repair or delete the node: kubectl describe node %s", v.Detail, node.Name))
}

// deleted takes the place of the evictor's Event, and has its reason.
func deleted(node *corev1.Node, pod *corev1.Pod, v verdict.Verdict) events.Event {
	return about(node, pod).Report(corev1.EventTypeNormal, "RemovePodsFromNotReadyNodes", fmt.Sprintf("Deleted without asking its budgets: %s.", v.Detail))
}

func nodeLost(node *corev1.Node, pod *corev1.Pod, v verdict.Verdict) events.Event {
	fate := "It is left there: " + v.Detail
	if at := forecast.KubernetesEviction(pod, node); !at.IsZero() {
		fate = fmt.Sprintf("Kubernetes evicts it at %s, and Lifeboat does not before then: %s", at.UTC().Format(time.RFC3339), v.Detail)
	}
	return about(node, pod).Warn("NodeLost", "", fmt.Sprintf("The pod shows Running, but node %s is down. %s. %s.", node.Name, fate, advice(pod, v)))
}

func fenceChanged(node *corev1.Node, change judge.Change, now time.Time) events.Event {
	if change.Kind == judge.AddOutOfService {
		return events.Fenced(node, true, events.Component+", which has added the out-of-service taint because of the taint "+change.State.FencedBy, now)
	}
	return events.Fenced(node, false, events.Component+", as the node has renewed its Lease", now)
}

func nodeSilent(node *corev1.Node, state verdict.Node) events.Event {
	return about(node, nil).Warn("NodeSilent", state.SilentSince.UTC().Format(time.RFC3339), fmt.Sprintf(
		"The node has stopped renewing its Lease and its machine does not answer, so it has been tainted %s. "+
			"Profiles with silentAfter treat it as down. The taint comes off when the node is heard from again.", verdict.SilentTaint))
}

func brakeEngaged(node *corev1.Node, v verdict.Verdict) events.Event {
	return about(node, nil).Warn("BrakeEngaged", "",
		fmt.Sprintf("No pod is touched here: %s. %s", v.Detail, v.Reason.Advice(node.Name, types.NamespacedName{})))
}

// recorder passes the Evictor's Events to the controller's Writer.
type recorder struct {
	controller *controller
	node       *corev1.Node
}

func (r recorder) Eventf(regarding, _ runtime.Object, eventType, reason, _, note string, args ...any) {
	if pod, ok := regarding.(*corev1.Pod); ok {
		r.controller.Events.Add(r.controller.ctx, about(r.node, pod).Report(eventType, reason, fmt.Sprintf(note, args...)))
	}
}
