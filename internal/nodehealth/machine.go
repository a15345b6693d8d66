package nodehealth

import (
	"time"
)

// MachineState is what the probe knows of a node's machine.
type MachineState int

const (
	// NoAddress is for a node that cannot be probed.
	NoAddress MachineState = iota
	// NotAskedYet lasts until the first attempt to connect has ended.
	NotAskedYet
	// Answers is for a machine that holds the connection, or refuses it.
	Answers
	// StoppedAnswering is for a machine that has answered before, and has shown no life since it stopped.
	StoppedAnswering
	// NeverAnswered is for a machine that has been seen neither to answer nor to renew its Lease.
	NeverAnswered
	// Unreachable is for a machine that does not answer, and renews its Lease all the same.
	Unreachable
)

// Machine is what the probe has seen of a node's machine, by this process's clock.
type Machine struct {
	State MachineState
	// Unanswered is for how long the machine has been seen not to answer. It grows only with attempts
	// that have failed, and not with time, so a process that is paused or starved finds nothing silent.
	Unanswered Period
	// SettledAt is by when the probe has noticed every machine that stopped answering together with
	// this one, so that the brake can be counted. It is zero unless the machine has answered before.
	SettledAt time.Time
	// AnswersSince is since when the machine has answered without a break.
	AnswersSince time.Time
}

// Period is a stretch of time.
type Period struct{ From, Until time.Time }

// Length returns how long the period is.
func (p Period) Length() time.Duration { return p.Until.Sub(p.From) }

// answered returns the machine once it has answered.
func (m Machine) answered(now time.Time) Machine {
	if m.State == Answers {
		return m
	}
	return Machine{State: Answers, AnswersSince: now}
}

// missed returns the machine once it has not answered for that period.
func (m Machine) missed(period Period) Machine {
	switch m.State {
	case Answers:
		m.State, m.Unanswered.From, m.SettledAt = StoppedAnswering, period.From, period.From.Add(noticeTime)
	case NotAskedYet:
		m.State, m.Unanswered.From = NeverAnswered, period.From
	default:
	}
	m.Unanswered.Until = period.Until
	return m
}

// withRenewal returns the machine as Unreachable if its Lease was renewed while it did not answer.
func (m Machine) withRenewal(renewedAt time.Time) Machine {
	// A renewal that leaves a machine as it dies takes a moment to arrive.
	const inFlight = time.Second
	if m.State == StoppedAnswering && renewedAt.After(m.Unanswered.From.Add(inFlight)) || m.State == NeverAnswered && renewedAt.After(m.Unanswered.From) {
		m.State = Unreachable
	}
	return m
}
