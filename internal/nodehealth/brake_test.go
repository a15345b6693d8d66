package nodehealth

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// alike is a Source whose nodes all have the same history.
type alike struct {
	Source
	history History
}

func (a alike) Unwatched() Period { return Period{} }

func (a alike) Histories(nodes []string) (all []History) {
	for range nodes {
		all = append(all, a.history)
	}
	return all
}

// The machine failed at second 0, just after a renewal. It is now second 60.
func TestHowAnotherNodeCountsBesideAMachineThatHasStopped(t *testing.T) {
	answers := func(since int) Machine { return Machine{State: Answers, AnswersSince: second(since)} }
	lostWithIt := []Period{{second(-3), second(25)}}
	for name, test := range map[string]struct {
		other History
		// noticedAt is later than 1 if this process was paused.
		noticedAt int
		down      bool
	}{
		"it has answered all along, whatever its Lease says": {History{Machine: answers(-100), RenewedAt: second(-3)}, 1, false},
		"it is back from the same outage":                    {History{Machine: answers(25), RenewedAt: second(55), Gaps: lostWithIt}, 1, true},
		"the same, and this process slept through it":        {History{Machine: answers(42), RenewedAt: second(55), Gaps: lostWithIt}, 40, true},
		"only the probe had lost it":                         {History{Machine: answers(25), RenewedAt: second(55)}, 1, false},
		"the probe has it back for less than the dial":       {History{Machine: answers(51), RenewedAt: second(55)}, 1, true},
		"it cannot be probed, and renews":                    {History{RenewedAt: second(55)}, 1, false},
		"it cannot be probed, and has stopped renewing":      {History{RenewedAt: second(-3)}, 1, true},
	} {
		rules := &verdict.Rules{Cooldown: 2 * time.Minute}
		suspect := Suspect{
			Rules: rules, Settings: Settings{UnansweredAfter: 10 * time.Second}, Due: true, OnlySilent: true,
			State:    rules.Node(sighting{ready: corev1.ConditionTrue}.node(nil), lease("a", second(0), 40), second(60)),
			Evidence: &Evidence{Machine: stoppedAt(second(test.noticedAt))},
		}

		b := NewBrakeCounter(alike{history: test.other}).BrakeFor(suspect, Census{Up: []string{"b"}}, second(60))

		if (b.Down == 1) != test.down {
			t.Errorf("%s: %d nodes count as down", name, b.Down)
		}
	}
}

func TestADeletedNodeIsCountedByTheMachinesAsItHasNoLease(t *testing.T) {
	rules := &verdict.Rules{}
	suspect := Suspect{
		Rules: rules, Due: true, OnlySilent: true,
		State:    rules.Node(sighting{ready: corev1.ConditionTrue}.node(nil), nil, second(60)),
		Evidence: &Evidence{Machine: stoppedAt(second(1)), Deleted: true},
	}

	b := NewBrakeCounter(alike{history: History{Machine: stoppedAt(second(1))}}).BrakeFor(suspect, Census{Up: []string{"b"}}, second(60))

	if b.Down != 1 {
		t.Errorf("%d nodes count as down, want the one that stopped with it", b.Down)
	}
}

func TestABrakeRecordEndsWithTheNextRenewal(t *testing.T) {
	lost, node := lease("a", second(0), 40), sighting{ready: corev1.ConditionTrue}.node(nil)
	node.Annotations = map[string]string{BrakeRecordAnnotation: BrakeRecord(lost, 7)}

	if down := RecordedDown(node, lost); down != 7 {
		t.Errorf("the record has %d nodes, want 7", down)
	}
	if down := RecordedDown(node, lease("a", second(90), 40)); down != 0 {
		t.Errorf("after a renewal the record still has %d nodes", down)
	}
}
