package verdict

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestTheVerdictThatIsClosestToRecoveryTakesPrecedence(t *testing.T) {
	inOrder := []Verdict{
		{Reason: RemovalDue, At: now}, {Reason: FinalizerBlocked}, {Reason: WaitingForTaint, At: now}, {Reason: WaitingToEvict, At: now.Add(time.Second)},
		{Reason: WaitingForKubelet}, {Reason: LookupFailed}, {Reason: Exclusive}, {Reason: BrakeEngaged}, {Reason: EvictorProtected},
	}
	for i, a := range inOrder {
		for j, b := range inOrder {
			if a.Before(b) != (i < j) {
				t.Errorf("%s before %s is %t", a.Reason, b.Reason, a.Before(b))
			}
		}
	}
}

func TestEveryReasonThatNeedsAPersonHasAdvice(t *testing.T) {
	for _, reason := range []Reason{
		Exclusive, OptedOut, RemovalDisabled, EvictionBlocked, EvictionLimit, FinalizerBlocked, BrakeEngaged,
		NodeLost, ToleratesTaint, CreatedAfterDown, EvictorProtected,
	} {
		if reason.Advice("node", types.NamespacedName{}) == "" || reason.Group() == GroupUnknown {
			t.Errorf("%s has no advice, or no group", reason)
		}
	}
}
