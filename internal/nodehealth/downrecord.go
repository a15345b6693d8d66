package nodehealth

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// DownRecordAnnotation holds a node's DownRecord, for the next pass, the next leader and kubectl lifeboat.
const DownRecordAnnotation = "lifeboat.dev/down-record"

const (
	// maxUnseen is for how long a node can have gone unwatched, and still be taken to have done nothing
	// else meanwhile. It allows for a pass each minute. A longer resetAfter takes its place.
	maxUnseen = 90 * time.Second
	// maxWatchLag is how late a change may be seen, before the record of the time up to it is in doubt.
	maxWatchLag = 5 * time.Second
)

// DownRecord remembers what a node's conditions forget. They show only the last change, which for
// a node that flaps, or goes from False to Unknown, is never long ago. It is never modified.
type DownRecord struct {
	// Ready and LastTransitionTime are the condition's. Since is that time by the control plane's clock.
	Ready              corev1.ConditionStatus `json:"ready"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Since              metav1.Time            `json:"since"`
	// LastHeartbeatTime is the condition's too. It changes with each report by the kubelet.
	LastHeartbeatTime metav1.Time `json:"lastHeartbeatTime,omitzero"`
	// SeenAt is when the node was last seen so.
	SeenAt metav1.Time `json:"seenAt"`
	// FailedAt has, for each resetAfter, the earlier failure from which the timers count, or null.
	FailedAt map[string]metav1.Time `json:"failedAt"`
	// TaintedAt is when Kubernetes began to count the pods' tolerations. It goes on
	// counting when it swaps its taint for the other, which has a new time.
	TaintedAt metav1.Time `json:"taintedAt,omitzero"`
}

// DownRecordOf returns the record that goes with a node as it is now, by its annotation alone. It may be nil.
func DownRecordOf(node *corev1.Node, now time.Time) *DownRecord {
	if stored := ReadDownRecord(node); stored != nil {
		return stored.Next(node, nil, now)
	}
	return nil
}

// ReadDownRecord returns nil if a node has no record that can be read.
func ReadDownRecord(node *corev1.Node) (record *DownRecord) {
	if value, found := node.Annotations[DownRecordAnnotation]; found && json.Unmarshal([]byte(value), &record) != nil {
		return nil
	}
	return record
}

// String returns the annotation's value, which is empty for no record.
func (r *DownRecord) String() string {
	if r == nil {
		return ""
	}
	data, _ := json.Marshal(r) // Times and strings always can be.
	return string(data)
}

// Next returns the record once the node has been seen as it is now. Each may be nil, for nothing to remember.
func (r *DownRecord) Next(node *corev1.Node, resetAfters []time.Duration, now time.Time) *DownRecord {
	ready, transition := verdict.Readiness(node)
	if r != nil && (r.SeenAt.After(now.Add(maxUnseen)) || node.CreationTimestamp.After(r.SeenAt.Time)) {
		r = nil // It was not made of this node.
	}
	if r == nil && ready == corev1.ConditionTrue {
		return nil
	}
	next := &DownRecord{
		Ready: ready, LastTransitionTime: toSecond(transition), Since: toSecond(verdict.Rules{}.Node(node, nil, now).Since),
		SeenAt: toSecond(now), FailedAt: map[string]metav1.Time{},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			next.LastHeartbeatTime = toSecond(condition.LastHeartbeatTime.Time)
		}
	}
	for _, resetAfter := range slices.Concat([]time.Duration{0}, resetAfters, r.resetAfters()) {
		next.FailedAt[resetAfter.String()] = r.carry(next, node, resetAfter)
	}
	if ready == corev1.ConditionTrue && !next.Carries() {
		return nil
	}
	if i := slices.IndexFunc(node.Spec.Taints, isEvictionTaint); i >= 0 {
		next.TaintedAt = *node.Spec.Taints[i].TimeAdded
		if !next.TimersFrom(0).IsZero() && !r.TaintedAt.IsZero() {
			next.TaintedAt = r.TaintedAt
		}
	}
	return next
}

// resetAfters are those that the record has. Upstream's loop makes a pass for each profile, and each must keep the others'.
func (r *DownRecord) resetAfters() (all []time.Duration) {
	const most = 16 // A kubelet may write its node's annotations.
	if r == nil || len(r.FailedAt) > most {
		return nil
	}
	for key := range r.FailedAt {
		if resetAfter, err := time.ParseDuration(key); err == nil {
			all = append(all, resetAfter)
		}
	}
	return all
}

// carry returns the earlier failure from which the timers still count in the next record, or zero.
func (r *DownRecord) carry(next *DownRecord, node *corev1.Node, resetAfter time.Duration) (none metav1.Time) {
	if r == nil {
		return none
	}
	failedAt, wasReady, isReady := r.FailedAt[resetAfter.String()], r.Ready == corev1.ConditionTrue, next.Ready == corev1.ConditionTrue
	changed, unseen := !r.sameCondition(next), next.Since.Sub(r.SeenAt.Time)
	if changed && !wasReady && failedAt.IsZero() {
		failedAt = r.Since
	}

	// readyFor is the longest that the node can have been Ready since it was last down.
	var readyFor time.Duration
	switch {
	case changed && unseen > max(maxUnseen, resetAfter):
		return none
	case wasReady && isReady:
		readyFor = next.SeenAt.Sub(r.Since.Time)
	case wasReady:
		readyFor = next.Since.Sub(r.Since.Time)
	case isReady:
		readyFor = next.SeenAt.Sub(next.Since.Time)
	case !changed:
		return failedAt
	case unseen < -maxWatchLag:
		return none
	case r.Ready != next.Ready && !r.mayHaveBeenReady(next, node):
		return failedAt
	default:
		readyFor = unseen
	}
	if max(0, readyFor) >= resetAfter {
		return none
	}
	return failedAt
}

// mayHaveBeenReady reports whether a node that has gone from False to Unknown, or back, shows signs of another state in between.
func (r *DownRecord) mayHaveBeenReady(next *DownRecord, node *corev1.Node) bool {
	if next.Ready == corev1.ConditionUnknown {
		// Kubernetes keeps the time of the kubelet's last report.
		return !next.LastHeartbeatTime.Equal(&r.LastHeartbeatTime) && next.LastHeartbeatTime.After(r.SeenAt.Time)
	}
	// A kubelet that comes back reports all its conditions at once.
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeMemoryPressure && next.LastTransitionTime.Sub(c.LastTransitionTime.Time) > sameMoment
	})
}

func (r *DownRecord) sameCondition(other *DownRecord) bool {
	return r.Ready == other.Ready && r.LastTransitionTime.Equal(&other.LastTransitionTime)
}

// TimersFrom returns the earlier failure from which the timers count under that resetAfter, or zero. The record may be nil.
func (r *DownRecord) TimersFrom(resetAfter time.Duration) time.Time {
	if r == nil {
		return time.Time{}
	}
	return r.FailedAt[resetAfter.String()].Time
}

// Carries reports whether the record knows of an earlier failure than the node's conditions show. It may be nil.
func (r *DownRecord) Carries() bool {
	return r != nil && slices.ContainsFunc(slices.Collect(maps.Values(r.FailedAt)), func(at metav1.Time) bool { return !at.IsZero() })
}

// SaysTheSame reports whether two records differ in no more than when they were made. The other may be nil.
func (r *DownRecord) SaysTheSame(other *DownRecord) bool {
	return other != nil && r.sameCondition(other) && r.TaintedAt.Equal(&other.TaintedAt) &&
		maps.EqualFunc(r.FailedAt, other.FailedAt, func(a, b metav1.Time) bool { return a.Equal(&b) })
}

// Backdate returns a node whose NoExecute taint has the time from which Kubernetes counts. The record may be nil.
func (r *DownRecord) Backdate(node *corev1.Node) *corev1.Node {
	if r.TimersFrom(0).IsZero() || r.TaintedAt.IsZero() {
		return node
	}
	backdated := *node
	backdated.Spec.Taints = slices.Clone(node.Spec.Taints)
	for i, taint := range backdated.Spec.Taints {
		if isEvictionTaint(taint) {
			backdated.Spec.Taints[i].TimeAdded = &r.TaintedAt
		}
	}
	return &backdated
}

func isEvictionTaint(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoExecute && taint.TimeAdded != nil && (taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
}

func toSecond(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
