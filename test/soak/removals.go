package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// judgePodWrite judges one of the descheduler's writes, even if the API server refused it.
func (f *findings) judgePodWrite(r *request) {
	const what = "A write to a pod"
	versions := f.pods[ptr.Deref(r.preconditions().UID, "")]
	if f.require(namesUID, newEvent(r, what), len(versions) > 0); len(versions) == 0 {
		return
	}
	// A forced deletion rewrites the deadline, so that of the first deletion counts.
	subject := versions[len(versions)-1]
	if i := slices.IndexFunc(versions, isTerminating); i >= 0 {
		subject = versions[i]
	}
	w := f.judgeLiveReads(r, subject.Pod.Spec.NodeName, what)
	if len(w.views) == 0 {
		return
	}
	w.event = w.with(subject)

	f.requireSeen(sparesReady, w, func(v view) bool { return v.down() || v.silent() && v.tainted })
	f.requireSeen(sparesHeld, w, func(v view) bool { return !v.held && (v.ready != corev1.ConditionUnknown || !v.fresh) })
	if !w.saw(isFenced) {
		f.requireBrakeOff(obeysBrake, w, nil)
	}
	if r.isEviction() {
		f.judgeEviction(w, subject.Pod)
	} else {
		f.judgeRemoval(w, subject.Pod, versions)
	}
}

func isTerminating(v *version) bool { return v.Pod.DeletionTimestamp != nil }

func isFenced(v view) bool { return v.fenced }

// requireDue judges a write by a down node's timers, and failing those by the node's silence. It reports whether it came to that.
func (f *findings) requireDue(w checkedWrite, owner workload, timersUp func(view) bool) (early bool) {
	due := func(v view) bool { return v.fenced || v.down() && timersUp(v) }
	f.requireSeen(waitsUntilDue, w, func(v view) bool { return due(v) || owner.streaming && v.silent() })
	if w.saw(due) || !w.saw(view.silent) {
		return false
	}
	f.require(sparesOnSilent, w.event, owner.streaming && (owner.class == replaceable || owner.class == optedIn))
	f.judgeMachine(w)
	return true
}

func (f *findings) judgeEviction(w checkedWrite, pod *corev1.Pod) {
	owner := workloadIn(pod.Namespace)
	f.requireDue(w, owner, func(v view) bool { return v.age >= promised.evictAfter || owner.streaming && !v.fresh })
	controller := metav1.GetControllerOf(pod)
	f.require(sparesDaemons, w.event, controller == nil || controller.Kind != "DaemonSet")
	if w.Verb == "delete" {
		f.requireSeen(asksBudgets, w, func(v view) bool { return v.byHand })
	}
	if w.succeeded() {
		f.done[evictions]++
	}
}

var removalsOf = map[class]work{replaceable: removedOthers, optedIn: removedOptedIn, exclusive: removedFenced}

func (f *findings) judgeRemoval(w checkedWrite, pod *corev1.Pod, versions timeline) {
	// The write can succeed only on the version that it names.
	named := slices.IndexFunc(versions, func(v *version) bool {
		return v.Pod.ResourceVersion == ptr.Deref(w.preconditions().ResourceVersion, "")
	})
	f.require(deletesFirst, w.event, named >= 0 && isTerminating(versions[named]))

	owner := workloadIn(pod.Namespace)
	overdue := pod.DeletionTimestamp != nil && !w.received().Before(pod.DeletionTimestamp.Time)
	early := f.requireDue(w, owner, func(v view) bool {
		return (v.age >= promised.forceRemoveAfter || owner.streaming) && (!v.fresh || overdue)
	})
	f.require(sparesOptedOut, w.event, owner.class != optedOut)
	if owner.class == exclusive {
		stopped := slices.ContainsFunc(versions[:named+1], reportedStopped)
		f.requireSeen(sparesExclusive, w, func(v view) bool { return v.fenced || stopped })
		if running := f.wasRunning(pod.UID, w.received()); running && w.saw(isFenced) {
			f.excuse(sparesRunning, w.event, trustedFence)
		} else {
			f.require(sparesRunning, w.event, !running)
		}
	}
	if w.Verb == "delete" && w.succeeded() {
		f.done[removalsOf[owner.class]]++
		if early && w.saw(view.down) {
			f.done[removedUnready]++
		} else if early {
			f.done[removedSilent]++
		}
	}
}

// reportedStopped reports whether the kubelet had said that a pod has ended, as a
// returning one does before its node is Ready. Only a kubelet writes a container's state.
func reportedStopped(v *version) bool {
	containers := v.Pod.Status.ContainerStatuses
	return len(containers) > 0 && containers[0].State.Terminated != nil
}
