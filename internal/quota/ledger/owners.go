package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// owner is a controller that has charged pods in a quota, or a reservation.
type owner struct {
	v1alpha1.Owner
	pods int
	used corev1.ResourceList
	// losses end one by one, so that an owner which keeps losing pods does not keep its peak for ever.
	losses []loss
	// usedBefore is the most that the owner used before any of its losses.
	usedBefore corev1.ResourceList
}

// loss records that an owner lost pods with a node, within one second.
type loss struct {
	at         time.Time
	usedBefore corev1.ResourceList
}

// owner finds or adds an owner. One from a ReservationGroup has no name until one of its pods is charged.
func (s *quotaSums) owner(ref v1alpha1.Owner) *owner {
	if s.owners[ref.UID] == nil {
		s.owners[ref.UID] = &owner{used: corev1.ResourceList{}}
	}
	o := s.owners[ref.UID]
	if o.Name == "" {
		o.Owner = ref
	}
	return o
}

func (s *quotaSums) updateOwner(e *entry, sign sign) {
	if e.Owner().UID == "" {
		return
	}
	o := s.owner(e.Owner())
	s.add(o.used, e.resources(), sign)
	if sign == plus {
		o.pods++
	} else {
		o.pods--
	}
	s.updateReserved(o)
}

// addLoss starts or extends an owner's reservation.
func (s *quotaSums) addLoss(ref v1alpha1.Owner, added loss) {
	o := s.owner(ref)
	added.usedBefore = quotav1.Mask(added.usedBefore, s.limited)
	o.usedBefore = quotav1.Max(o.usedBefore, added.usedBefore)
	if i := slices.IndexFunc(o.losses, func(l loss) bool { return l.at.Unix() == added.at.Unix() }); i < 0 {
		o.losses = append(o.losses, added)
	} else {
		o.losses[i] = loss{at: times.Max(o.losses[i].at, added.at), usedBefore: quotav1.Max(o.losses[i].usedBefore, added.usedBefore)}
	}
	s.updateReserved(o)
}

// expireLosses drops the losses for which room has been kept long enough. It
// reports whether there were any, and when the next will expire.
func (s *quotaSums) expireLosses(now time.Time) (expired bool, next time.Time) {
	for uid := range s.reservedFor {
		o := s.owners[uid]
		before := len(o.losses)
		o.losses = slices.DeleteFunc(o.losses, func(l loss) bool { return !now.Before(s.end(l)) })
		o.usedBefore = nil
		for _, l := range o.losses {
			o.usedBefore, next = quotav1.Max(o.usedBefore, l.usedBefore), times.MinNonZero(next, s.end(l))
		}
		if len(o.losses) < before {
			expired = true
			s.updateReserved(o)
		}
	}
	return expired, next
}

func (s *quotaSums) end(l loss) time.Time {
	if s.quota.Spec.ReserveFor == nil { // The CRD may be an earlier release's, with no default.
		return l.at.Add(v1alpha1.DefaultReserveFor)
	}
	return l.at.Add(s.quota.Spec.ReserveFor.Duration)
}

// updateReserved keeps for an owner whatever it uses less than before its losses.
func (s *quotaSums) updateReserved(o *owner) {
	s.snapshot = nil
	if len(o.losses) > 0 {
		s.setReserved(o.UID, excess(o.usedBefore, o.used))
		return
	}
	if _, found := s.reservedFor[o.UID]; found {
		s.setReserved(o.UID, nil)
		delete(s.reservedFor, o.UID)
	}
	if o.pods == 0 {
		delete(s.owners, o.UID)
	}
}

// reservations returns a copy of the quota's reservations, sorted by their owner's name. Those without one come last.
func (s *quotaSums) reservations() (all []v1alpha1.Reservation) {
	for uid, kept := range s.reservedFor {
		o := s.owners[uid]
		last := slices.MaxFunc(o.losses, func(a, b loss) int { return a.at.Compare(b.at) })
		all = append(all, v1alpha1.Reservation{
			Owner: o.Owner, UsedBefore: o.usedBefore.DeepCopy(), Reserved: kept.DeepCopy(),
			Since: metav1.NewTime(last.at.Truncate(time.Second)), Until: metav1.NewTime(s.end(last).Truncate(time.Second)),
		})
	}
	slices.SortFunc(all, func(a, b v1alpha1.Reservation) int {
		if (a.Owner.Name == "") != (b.Owner.Name == "") {
			return cmp.Compare(b.Owner.Name, a.Owner.Name)
		}
		return cmp.Or(cmp.Compare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.UID, b.Owner.UID))
	})
	return all
}

// firstNamed returns up to n reservations from the start of a sorted list, whose owners have names.
func firstNamed(sorted []v1alpha1.Reservation, n int) []v1alpha1.Reservation {
	n = min(n, len(sorted))
	for n > 0 && sorted[n-1].Owner.Name == "" {
		n--
	}
	return sorted[:n]
}

// groupReservations puts reservations in their short form, the latest first.
func groupReservations(reservations []v1alpha1.Reservation) (groups []v1alpha1.ReservationGroup) {
	index := map[string]int{}
	for _, r := range reservations {
		key := fmt.Sprintf("%d %s", r.Since.Unix(), formatAll(r.UsedBefore))
		i, found := index[key]
		if !found {
			i, index[key] = len(groups), len(groups)
			groups = append(groups, v1alpha1.ReservationGroup{UsedBefore: r.UsedBefore, Since: r.Since})
		}
		groups[i].Owners = append(groups[i].Owners, r.Owner.UID)
	}
	slices.SortStableFunc(groups, func(a, b v1alpha1.ReservationGroup) int { return b.Since.Compare(a.Since.Time) })
	return groups
}
