package nodehealth

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

func second(n int) time.Time { return time.Unix(2e9+int64(n), 0) }

func TestSilentAt(t *testing.T) {
	const never = -1
	machine := func(state MachineState, from, until int) Machine {
		return Machine{State: state, Unanswered: Period{second(from), second(until)}}
	}
	// The Lease was last renewed at 0, and is overdue unless the test says otherwise.
	for name, test := range map[string]struct {
		machine    Machine
		noDial     bool
		notOverdue bool
		readyAt    int
		want       float64
	}{
		"the dial runs from the first missed keepalive":        {machine: machine(StoppedAnswering, 4, 20), notOverdue: true, want: 14},
		"a renewal must have been missed too":                  {machine: machine(StoppedAnswering, 0, 20), want: 11.25},
		"a status report is a sign of life":                    {machine: machine(StoppedAnswering, 0, 20), readyAt: 8, want: 19.25},
		"time in which nobody asked does not count":            {machine: machine(StoppedAnswering, 4, 9), want: never},
		"a node that is out of reach is never silent":          {machine: machine(Unreachable, -60, 20), want: never},
		"without the dial it is, by its Lease":                 {machine: machine(Unreachable, -60, 20), noDial: true, want: 15},
		"without the dial the Lease must be overdue":           {machine: machine(StoppedAnswering, 4, 20), noDial: true, notOverdue: true, want: never},
		"silentAfter decides for a node with no address":       {want: 15},
		"and for one that has not been seen to answer":         {machine: machine(NeverAnswered, 0, 20), want: 15},
		"which must have been asked for as long as the dial":   {machine: machine(NeverAnswered, 8, 16), want: never},
		"the machines that failed with it must have been seen": {machine: Machine{State: StoppedAnswering, Unanswered: Period{second(4), second(20)}, SettledAt: second(16)}, want: 16},
	} {
		t.Run(name, func(t *testing.T) {
			e, settings := Evidence{Machine: test.machine, RenewedAt: second(0), UnchangedSince: second(0)}, Settings{UnansweredAfter: 10 * time.Second}
			if test.notOverdue {
				e.UnchangedSince = time.Time{}
			}
			if test.noDial {
				settings = Settings{}
			}

			at, _ := e.SilentAt(&verdict.Rules{SilentAfter: 15 * time.Second}, settings, verdict.Node{Ready: corev1.ConditionTrue, Since: second(test.readyAt)})

			got := at.Sub(second(0)).Seconds()
			if at.IsZero() {
				got = never
			}
			if got != test.want {
				t.Errorf("silent at %v, want %v", got, test.want)
			}
		})
	}
}

func TestManyOutagesAreJoinedAndNoneIsForgotten(t *testing.T) {
	var periods []Period
	for i := range 100 {
		periods = appendPeriod(periods, Period{second(10 * i), second(10*i + 5)})
	}
	if len(periods) > 16 || !periods[0].From.Equal(second(0)) || !periods[len(periods)-1].Until.Equal(second(995)) {
		t.Errorf("got %v", periods)
	}
}
