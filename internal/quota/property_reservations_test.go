package quota

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lifeboat.dev/lifeboat/internal/times"
)

// history is what the model remembers for one quota, in order to know its reservations.
type history struct {
	// charged are copies of the pods that were charged after the last change.
	charged []modelPod
	// discounted names the pods that were discounted then.
	discounted     []string
	usedAtDeletion map[string]amount
	losses         []modelLoss
}

type modelLoss struct {
	owner      string
	at         time.Time
	usedBefore amount
}

func (a amount) atLeast(b amount) amount { return b.plus(a.beyond(b)) }

func ownedBy(owner string, pods []*modelPod) []*modelPod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *modelPod) bool { return p.owner != owner })
}

func (m *model) currentLosses(q modelQuota) []modelLoss {
	return slices.DeleteFunc(slices.Clone(m.histories[q.key()].losses), func(l modelLoss) bool { return !m.clock.Now().Before(l.at.Add(q.reserveFor)) })
}

// reserved returns what is kept for all owners while those pods are charged, and what is kept for one owner.
func (m *model) reserved(q modelQuota, charged []*modelPod, owner string) (all, own amount) {
	usedBefore := map[string]amount{}
	for _, l := range m.currentLosses(q) {
		usedBefore[l.owner] = usedBefore[l.owner].atLeast(l.usedBefore)
	}
	for name, before := range usedBefore {
		kept := before.beyond(total(ownedBy(name, charged)))
		if all = all.plus(kept); name == owner {
			own = kept
		}
	}
	return all, own
}

// noteLosses compares the charged pods with those before the last change.
func (m *model) noteLosses() {
	for _, q := range m.quotas {
		h := m.histories[q.key()]
		now, _ := m.sort(q)
		used := map[string]amount{}
		for _, p := range h.charged {
			used[p.owner] = used[p.owner].plus(p.amount())
		}
		slices.SortFunc(h.charged, func(a, b modelPod) int { return cmp.Or(a.deadline.Compare(b.deadline), cmp.Compare(a.name, b.name)) })
		for _, was := range h.charged {
			if i := slices.IndexFunc(now, func(p *modelPod) bool { return p.uid == was.uid }); i >= 0 {
				if was.deadline.IsZero() && !now[i].deadline.IsZero() && was.owner != "" {
					h.usedAtDeletion[was.uid] = used[was.owner]
				}
				continue
			}
			before := used[was.owner]
			if atDeletion, found := h.usedAtDeletion[was.uid]; found {
				before = before.beyond(before.beyond(atDeletion))
			}
			if was.owner != "" && was.node != "" && m.isLost(was.node) {
				h.losses = append(h.losses, modelLoss{was.owner, m.clock.Now(), before})
				m.losses++
			}
			delete(h.usedAtDeletion, was.uid)
			used[was.owner] = used[was.owner].beyond(was.amount())
		}
		m.remember(q)
	}
}

func (m *model) remember(q modelQuota) {
	h := m.histories[q.key()]
	charged, discounted := m.sort(q)
	h.charged, h.discounted = nil, nil
	for _, p := range charged {
		h.charged = append(h.charged, *p)
	}
	for _, p := range discounted {
		h.discounted = append(h.discounted, p.name)
	}
}

// changeSpec is called when a quota changes or is created. Old is then the zero value.
func (m *model) changeSpec(old, q modelQuota) {
	h := cmp.Or(m.histories[q.key()], &history{})
	if old.name == "" || old.onlyBounded != q.onlyBounded {
		h.losses, h.usedAtDeletion = nil, map[string]amount{}
	} else {
		h.losses = m.currentLosses(old)
	}
	m.histories[q.key()] = h
	m.noteUnseenLosses(q)
	maps.DeleteFunc(h.usedAtDeletion, func(uid string, _ amount) bool {
		return !slices.ContainsFunc(h.charged, func(p modelPod) bool { return p.uid == uid })
	})
}

// takeOver keeps of a quota's history what its status has, if that was written.
func (m *model) takeOver(q modelQuota, written bool) {
	h := &history{usedAtDeletion: map[string]amount{}}
	if written {
		h.discounted = m.histories[q.key()].discounted
		byOwner := map[string]modelLoss{}
		for _, l := range m.currentLosses(q) {
			at := times.Min(l.at.Truncate(time.Second).Add(time.Second-1), m.clock.Now())
			byOwner[l.owner] = modelLoss{l.owner, times.Max(at, byOwner[l.owner].at), l.usedBefore.atLeast(byOwner[l.owner].usedBefore)}
		}
		for _, l := range byOwner {
			h.losses = append(h.losses, l)
		}
	}
	m.histories[q.key()] = h
	m.noteUnseenLosses(q)
}

func (m *model) noteUnseenLosses(q modelQuota) {
	h := m.histories[q.key()]
	charged, discounted := m.sort(q)
	unseen := slices.DeleteFunc(discounted, func(p *modelPod) bool {
		return p.owner == "" || !m.isLost(p.node) || slices.Contains(h.discounted, p.name)
	})
	for _, lost := range unseen {
		stranded := ownedBy(lost.owner, unseen)
		earlier := slices.DeleteFunc(ownedBy(lost.owner, charged), func(p *modelPod) bool {
			return slices.ContainsFunc(stranded, func(s *modelPod) bool {
				return p.created.After(s.created) && !p.created.Before(s.deadline.Add(-time.Second))
			})
		})
		h.losses = append(h.losses, modelLoss{lost.owner, m.clock.Now(), total(stranded).plus(total(earlier))})
	}
	m.remember(q)
}
