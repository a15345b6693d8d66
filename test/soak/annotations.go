package main

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// The descheduler writes these on a node, for the next process to read. The judge
// does not read them: it goes by the node's history.
const (
	fenceRecord = "lifeboat.dev/fence-record"
	brakeRecord = "lifeboat.dev/brake-record"
	downRecord  = "lifeboat.dev/down-record"
)

// judgeNodeWrites judges what the descheduler has changed in a node.
func (f *findings) judgeNodeWrites(name string) {
	versions := f.nodes[name]
	for i := 1; i < len(versions); i++ {
		before, after := versions[i-1], versions[i]
		if after.write == nil || after.write.User.Username != deschedulerUser {
			continue
		}
		e := newEvent(after.write, "A write to a node").with(before, after)
		f.require(writesOwnFields, e, equality.Semantic.DeepEqual(othersFields(before.Node), othersFields(after.Node)))
		if !maps.Equal(before.Node.Annotations, after.Node.Annotations) {
			f.done[recordsWritten]++
		}
	}
}

// othersFields returns what of a node is not the descheduler's to change.
func othersFields(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	node.ResourceVersion = ""
	delete(node.Annotations, fenceRecord)
	delete(node.Annotations, brakeRecord)
	delete(node.Annotations, downRecord)
	node.Spec.Taints = withoutTaint(withoutTaint(node.Spec.Taints, silentTaint), fencedTaint)
	return node
}

// downSince returns when the timers of a down node started. They run on over a change between
// False and Unknown, and over a Ready spell that is no longer than resetAfter.
func (r *record) downSince(node *version) time.Time {
	since := readyCondition(node.Node).LastTransitionTime.Time
	for _, before := range slices.Backward(r.nodes[node.Node.Name]) {
		switch ready := readyCondition(before.Node); {
		case before.revision() > node.revision():
		case ready.Status != corev1.ConditionTrue:
			since = ready.LastTransitionTime.Time
		case since.Sub(ready.LastTransitionTime.Time) > promised.resetAfter:
			return since
		}
	}
	return since
}
