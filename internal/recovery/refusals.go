package recovery

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/judge"
)

// budgetBackoff is for an eviction that the pod's budgets still forbid, as far
// as their status shows. A change to them ends it.
const budgetBackoff = 30 * time.Minute

// refused reports who has refused a task, and returns when to try again.
func (s *nodeSync) refused(t *task, o *outcome) time.Time {
	if v, limited := judge.LimitReached(o.err); limited {
		s.block(t, v)
		return o.retryAt()
	}
	if t.pod == nil || !apicall.RefusedByBudget(o.err) {
		s.blockByRule(t, o.err)
		return o.retryAt()
	}

	// The API server does not always name the budget.
	v := judge.Refusal(apicall.BudgetRefusal(o.err))
	all, err := s.reader.Budgets(t.pod.Namespace)
	budgets := judge.Budgets(all).Covering(t.pod)
	if errors.Is(err, cluster.ErrPending) {
		s.pending = true
		return o.retryAt()
	}
	if len(budgets) > 0 {
		v = budgets.Refusal()
	}
	s.block(t, v)
	t.budgets = budgets.Version()
	switch {
	case err == nil && budgets.Room(t.pod) <= 0:
		return o.endedAt.Add(budgetBackoff)
	case err == nil && t.budgets != o.budgets && s.wake(t, budgets.Room(t.pod)):
		return o.endedAt
	}
	return o.retryAt()
}

// wake reports whether a change to its budgets ends a pod's back-off. One change
// does so for only as many pods as there is room for, as the rest would be refused again.
func (s *nodeSync) wake(t *task, room int) bool {
	if s.woken[t.budgets] == nil {
		s.woken[t.budgets] = sets.New[types.UID]()
	}
	woken := s.woken[t.budgets]
	if len(woken) < room {
		woken.Insert(t.uid)
	}
	return woken.Has(t.uid)
}
