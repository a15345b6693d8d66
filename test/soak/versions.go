package main

import (
	"fmt"
	"sort"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// version is a pod, a node or a Lease as one write left it.
type version struct {
	Pod     *corev1.Pod           `json:"pod,omitempty"`
	Node    *corev1.Node          `json:"node,omitempty"`
	Lease   *coordinationv1.Lease `json:"lease,omitempty"`
	Deleted bool                  `json:"deleted,omitempty"`
	// Heard is when the soak's watch delivered it. That shows only how far watches were behind.
	Heard time.Time `json:"heard"`

	line int
	// It was stored between earliest and latest, by the API server's clock.
	earliest, latest time.Time
	// write is the request that made it. The audit log has those of nodes and Leases.
	write *request
}

func (v *version) object() metav1.Object {
	switch {
	case v.Pod != nil:
		return v.Pod
	case v.Node != nil:
		return v.Node
	}
	return v.Lease
}

// revision orders the writes to all kinds, as they are in one etcd.
func (v *version) revision() uint64 {
	revision, _ := strconv.ParseUint(v.object().GetResourceVersion(), 10, 64) // On etcd it is always a number.
	return revision
}

// describe says what the invariants ask about an object.
func (v *version) describe() string {
	name := fmt.Sprintf("%s at version %d", v.object().GetName(), v.revision())
	switch {
	case v.Pod != nil:
		return fmt.Sprintf("pod %s: %s on %q, terminating %t, scheduled %q",
			name, v.Pod.Status.Phase, v.Pod.Spec.NodeName, v.Pod.DeletionTimestamp != nil, cluster.ScheduledCondition(v.Pod).Reason)
	case v.Node != nil:
		var taints []string
		for _, taint := range v.Node.Spec.Taints {
			taints = append(taints, taint.Key)
		}
		ready := readyCondition(v.Node)
		return fmt.Sprintf("node %s: Ready=%s since %s, held %t, taints %v",
			name, ready.Status, clock(ready.LastTransitionTime.Time), metav1.HasAnnotation(v.Node.ObjectMeta, holdAnnotation), taints)
	}
	return fmt.Sprintf("Lease %s: renewed %s", name, clock(v.Lease.Spec.RenewTime.Time))
}

func (v *version) String() string {
	return fmt.Sprintf("%s:%d  stored between %s and %s: %s", versionsFile, v.line, clock(v.earliest), clock(v.latest), v.describe())
}

// timeline is versions in the order in which they were stored.
type timeline []*version

// window is the time in which a program may have looked at the cluster.
type window struct {
	from, to time.Time
	// asHeard keeps a version current until the soak's watch had delivered the next.
	asHeard bool
	// excuse is set if the window is wider than the docs promise.
	excuse excuse
}

// replacedBy returns the time up to which the version before this one may have been current.
func (w window) replacedBy(next *version) time.Time {
	if w.asHeard && next.Heard.After(next.latest) {
		return next.Heard
	}
	return next.latest
}

// during returns the versions of one object that may have been current in a window.
func (l timeline) during(w window) timeline {
	end := sort.Search(len(l), func(i int) bool { return l[i].earliest.After(w.to) })
	first := sort.Search(end, func(i int) bool { return !w.replacedBy(l[i]).Before(w.from) })
	return l[max(first-1, 0):end]
}
