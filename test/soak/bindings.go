package main

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/test/cluster"
)

// placedPod is the latest version of a pod that has been bound.
type placedPod struct {
	*corev1.Pod
	// revived is when the pod last went back from Failed to Running, as a kubelet that was cut off can make it.
	revived time.Time
}

// occupies reports whether a scheduler that binds another pod at t must know that this one takes room.
func (p placedPod) occupies(t time.Time) bool { return !finished(p.Pod) && t.Sub(p.revived) >= readLag }

// judgeBindings replays the pods in the order they were written, and recounts a
// quota from nothing at each binding.
func (f *findings) judgeBindings(pods timeline[*corev1.Pod], nodes nodeRecord) {
	bound := map[types.UID]placedPod{}
	hasBacklog := sets.New[string]()
	for _, v := range pods {
		pod := v.object
		if cluster.InBacklog(pod) {
			hasBacklog.Insert(pod.Namespace)
		}
		if v.deleted || pod.Spec.NodeName == "" || pod.Spec.SchedulerName != schedulerName {
			delete(bound, pod.UID)
			continue
		}
		placed, known := bound[pod.UID]
		if known && finished(placed.Pod) && !finished(pod) {
			placed.revived = v.seen
		}
		placed.Pod = pod
		if bound[pod.UID] = placed; !known {
			e := event{what: "binding", pod: pod, time: v.seen}
			f.judgeBinding(e, bound, nodes)
			if hasBacklog.Has(pod.Namespace) {
				f.judgeBesideBacklog(e)
			}
		}
	}
}

func (f *findings) judgeBinding(e event, bound map[types.UID]placedPod, nodes nodeRecord) {
	w := workloadIn(e.pod.Namespace)
	var present, charged int32
	var terminating []string
	for _, pod := range bound {
		if pod.Namespace != w.name || !pod.occupies(e.time) {
			continue
		}
		if present++; discounted(pod.Pod, w.discount, nodes, e.time) {
			continue
		}
		if charged++; pod.DeletionTimestamp != nil {
			terminating = append(terminating, fmt.Sprintf("%s on %s (once Failed: %t)", pod.Name, pod.Spec.NodeName, !pod.revived.IsZero()))
		}
	}
	counted := e
	counted.what += fmt.Sprintf(" (%d charged under a limit of %d; terminating: %q)", charged, w.quota, terminating)
	f.require(keepsQuota, counted, charged <= w.quota)
	f.require(avoidsDown, e, slices.ContainsFunc(nodes.views(e.pod.Spec.NodeName, e.time), func(v view) bool { return !v.down() }))
	f.done[bindings]++
	if charged <= w.quota && present > w.quota {
		f.done[discountsGranted]++
	}
}

// judgeBesideBacklog relies on the workload's filling its quota, and losing pods
// only with their nodes. All room that appears is then its own.
func (f *findings) judgeBesideBacklog(e event) {
	replacement := !cluster.InBacklog(e.pod)
	if f.require(keepsRoom, e, replacement); replacement {
		f.done[aheadOfBacklog]++
	}
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func discounted(pod *corev1.Pod, mode string, nodes nodeRecord, t time.Time) bool {
	if pod.DeletionTimestamp == nil || mode == discountNone {
		return false
	}
	return mode == discountAll || !t.Before(pod.DeletionTimestamp.Time) ||
		slices.ContainsFunc(nodes.views(pod.Spec.NodeName, t), func(v view) bool { return v.down() || v.tainted || v.quiet >= promised.silentAfter })
}
