package ledger

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// reserveIfLost is called just before a pod's charge changes. If the charge ends
// on a down, silent or deleted node, the pod's owner keeps the room.
func (l *Ledger) reserveIfLost(s *quotaSums, old, updated *entry) {
	atDeletion, deleted := s.usedAtDeletion[old.Pod.UID]
	if !s.charges(updated) {
		delete(s.usedAtDeletion, old.Pod.UID)
	}
	if !l.reserving || old.state != bound || old.Owner().UID == "" || !s.charges(old) {
		return
	}
	used := s.owners[old.Owner().UID].used
	switch {
	case s.charges(updated):
		if old.reason == "" && updated.reason != "" {
			s.usedAtDeletion[old.Pod.UID] = used.DeepCopy()
		}
	case l.reservesFor(old):
		if deleted {
			// What the owner has gained since the pod's deletion is taken for the replacement.
			used = quotav1.Subtract(used, quotav1.Mask(excess(used, atDeletion), quotav1.ResourceNames(atDeletion)))
		}
		l.reserve(s, old.Owner(), loss{at: l.now, usedBefore: used.DeepCopy()})
	}
}

// reservesFor reports whether a pod's room is kept if its charge ends now. No
// replacement comes for a DaemonSet's pod whose node has been deleted.
func (l *Ledger) reservesFor(e *entry) bool {
	health := l.health(e.node)
	return health.Reserves() && (!health.Gone || !verdict.BelongsToNode(e.Pod))
}

func (l *Ledger) reserve(s *quotaSums, owner v1alpha1.Owner, lost loss) {
	if end := s.end(lost); end.After(l.now) {
		s.addLoss(owner, lost)
		l.noteDeadline(end)
	}
}

func (l *Ledger) expireReservations(s *quotaSums) {
	expired, next := s.expireLosses(l.now)
	if expired {
		l.changed.Insert(s.quota.Namespace)
	}
	l.noteDeadline(next)
}

// restoreReservations takes over the reservations in a quota's status, until this
// ledger is the one that writes them. The leader may have seen losses that it has not.
func (l *Ledger) restoreReservations(s *quotaSums) {
	if l.leading {
		return
	}
	restore := func(owner v1alpha1.Owner, since time.Time, usedBefore corev1.ResourceList) {
		// The status has whole seconds, and the leader's clock may be ahead.
		at := times.Min(since.Add(time.Second-time.Nanosecond), l.now)
		l.reserve(s, owner, loss{at: at, usedBefore: usedBefore})
	}
	for _, r := range s.quota.Status.Reservations {
		restore(r.Owner, r.Since.Time, r.UsedBefore)
	}
	for _, group := range s.quota.Status.MoreReservations {
		for _, uid := range group.Owners {
			restore(v1alpha1.Owner{UID: uid}, group.Since.Time, group.UsedBefore)
		}
	}
}

// inheritReservations carries reservations over a change of a quota's spec. They
// end if the scopes have changed, as they may be for pods that the quota no longer covers.
func (l *Ledger) inheritReservations(s, old *quotaSums) {
	if equality.Semantic.DeepEqual(s.scopes, old.scopes) {
		for uid, used := range old.usedAtDeletion {
			if s.charges(l.namespaces[s.quota.Namespace].pods[uid]) {
				s.usedAtDeletion[uid] = used
			}
		}
		for uid := range old.reservedFor {
			for _, lost := range old.owners[uid].losses {
				l.reserve(s, old.owners[uid].Owner, lost)
			}
		}
	}
	seen := sets.New[string]()
	for e := range old.discountedPods {
		seen.Insert(e.Pod.Name)
	}
	l.reserveForUnseenLosses(s, seen)
}

// StartReserving is called once the ledger has every pod, node and quota.
func (l *Ledger) StartReserving() {
	l.reserving = true
	for _, ns := range l.namespaces {
		for _, s := range ns.quotas {
			l.reserveForUnseenLosses(s, reportedAsDiscounted(s.quota))
		}
	}
}

// StartLeading is called once the quotas' status is written from this ledger. It then stops reading reservations from there.
func (l *Ledger) StartLeading() { l.leading = true }

func reportedAsDiscounted(q *v1alpha1.SchedulingQuota) sets.Set[string] {
	names := sets.New[string]()
	for _, pod := range q.Status.DiscountedPods {
		names.Insert(pod.Name)
	}
	return names
}

// reserveForUnseenLosses reserves for the stranded pods that a quota discounts, but
// that no scheduler saw it stop charging: the quota is new, or none was running.
func (l *Ledger) reserveForUnseenLosses(s *quotaSums, seen sets.Set[string]) {
	lost, byOwner := sets.New[*entry](), map[types.UID][]*entry{}
	for e := range s.discountedPods {
		if uid := e.Owner().UID; uid != "" && !seen.Has(e.Pod.Name) && l.reservesFor(e) {
			lost.Insert(e)
			byOwner[uid] = append(byOwner[uid], e)
		}
	}
	usedBefore := map[types.UID]corev1.ResourceList{}
	for _, e := range l.namespaces[s.quota.Namespace].pods {
		uid := e.Owner().UID
		replaces := func(stranded *entry) bool { return mayReplace(e.Pod, stranded.Pod) }
		if len(byOwner[uid]) > 0 && (lost.Has(e) || s.charges(e) && !slices.ContainsFunc(byOwner[uid], replaces)) {
			usedBefore[uid] = quotav1.Add(usedBefore[uid], e.resources())
		}
	}
	for uid, stranded := range byOwner {
		l.reserve(s, stranded[0].Owner(), loss{at: l.now, usedBefore: usedBefore[uid]})
		l.changed.Insert(s.quota.Namespace)
	}
}

// mayReplace reports whether a pod was created after a terminating pod, and not before that pod's deletion.
func mayReplace(pod, terminating *corev1.Pod) bool {
	created := pod.CreationTimestamp.Time
	return created.After(terminating.CreationTimestamp.Time) && !created.Before(times.DeletedAt(terminating))
}
