package ledger

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// room is the part of a quota's sums that decides whether a pod fits. A clone
// shows whether several pods fit together.
type room struct {
	used corev1.ResourceList
	// reservedFor has what is kept for each owner with a reservation, and reserved
	// is the sum. Those lists have no zeros, and are replaced but never modified.
	reservedFor map[types.UID]corev1.ResourceList
	reserved    corev1.ResourceList
}

func (r *room) clone() *room {
	return &room{used: r.used.DeepCopy(), reservedFor: maps.Clone(r.reservedFor), reserved: r.reserved}
}

// exceeded returns the resources in which an owner's request does not fit.
func (r *room) exceeded(owner types.UID, requested, hard corev1.ResourceList) []corev1.ResourceName {
	return verdict.Exceeded(requested, verdict.Taken(requested, r.used, r.reserved, r.reservedFor[owner]), hard)
}

// take charges a request, which uses up its owner's reservation first.
func (r *room) take(owner types.UID, requested corev1.ResourceList) {
	r.used = quotav1.Add(r.used, requested)
	if kept, found := r.reservedFor[owner]; found {
		r.setReserved(owner, excess(kept, requested))
	}
}

func (r *room) setReserved(owner types.UID, kept corev1.ResourceList) {
	r.reserved = excess(quotav1.Add(r.reserved, kept), r.reservedFor[owner])
	r.reservedFor[owner] = kept
}

// excess returns by how much a exceeds b, for the resources in which it does.
func excess(a, b corev1.ResourceList) corev1.ResourceList {
	return quotav1.RemoveZeros(quotav1.SubtractWithNonNegativeResult(a, b))
}
