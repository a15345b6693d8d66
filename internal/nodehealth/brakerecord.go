package nodehealth

import (
	"encoding/json"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BrakeRecordAnnotation is on a node that failed together with many others, while the brake holds it.
// A Lease shows only its last renewal, so a descheduler that starts once the others are back would take the node for alone.
const BrakeRecordAnnotation = "lifeboat.dev/brake-record"

type brakeRecord struct {
	// RenewTime is the Lease's. The record ends with the next renewal.
	RenewTime *metav1.MicroTime `json:"renewTime"`
	// Down is how many nodes the brake counted as down.
	Down int `json:"down"`
}

// RecordedDown returns how many nodes were down together with this one, or zero if that is not on record.
func RecordedDown(node *corev1.Node, lease *coordinationv1.Lease) int {
	value, found := node.Annotations[BrakeRecordAnnotation]
	if !found || lease == nil {
		return 0
	}
	var record brakeRecord
	if json.Unmarshal([]byte(value), &record) != nil || !record.RenewTime.Equal(lease.Spec.RenewTime) {
		return 0
	}
	return max(0, record.Down)
}

// BrakeRecord returns the annotation's value for a node whose Lease is that one.
func BrakeRecord(lease *coordinationv1.Lease, down int) string {
	data, _ := json.Marshal(brakeRecord{RenewTime: lease.Spec.RenewTime, Down: down}) // A time and a number always can be.
	return string(data)
}
