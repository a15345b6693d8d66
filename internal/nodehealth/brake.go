package nodehealth

import (
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	// RecountInterval is how long a BrakeCounter keeps a count.
	RecountInterval = 250 * time.Millisecond
	// sameMoment is how far apart two failures may seem that came together. It also allows
	// for the difference between this process's clock and the control plane's.
	sameMoment = 2 * time.Second
)

// NeverReady reports whether a node that is down has yet to join the cluster. It says nothing
// about an outage, so the brake counts it neither as up nor as down. The record may be nil.
func NeverReady(node *corev1.Node, state verdict.Node, record *DownRecord) bool {
	// A kubelet registers its node with its first status.
	const registration = 5 * time.Second
	atCreation := func(t time.Time) bool { return !t.IsZero() && t.Sub(node.CreationTimestamp.Time).Abs() <= registration }
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	return i < 0 || state.Down() && (node.Status.Conditions[i].Reason == "NodeStatusNeverUpdated" ||
		state.Ready == corev1.ConditionFalse && atCreation(state.Since) || atCreation(record.TimersFrom(0)))
}

// History is what has been seen of a node that the brake counts.
type History struct {
	Machine Machine
	// RenewedAt is the last renewal of its Lease, by the control plane's clock. It is zero if that is not known.
	RenewedAt time.Time
	// Gaps lie between two renewals around one that it missed.
	Gaps []Period
}

// renewal returns the node's last renewal, with the gap in its renewals at that time, if there was one.
func (h *History) renewal(at time.Time) verdict.Renewal {
	r := verdict.Renewal{At: h.RenewedAt}
	for _, gap := range h.Gaps {
		if gap.From.Before(at) && !gap.Until.Before(at) {
			r.GapFrom, r.GapUntil = gap.From, gap.Until
		}
	}
	return r
}

// downByLease reports whether the node has not renewed its Lease since that time, or was lost then and is only just back.
func (h *History) downByLease(rules *verdict.Rules, at, now time.Time) bool {
	one := func(yield func(verdict.Renewal) bool) { yield(h.renewal(at)) }
	return !h.RenewedAt.IsZero() && rules.CountUnheard(verdict.Brake{}, at, one, now).Down > 0
}

// answeredSince reports whether the node's machine has answered all the time since then.
func (h *History) answeredSince(at time.Time) bool {
	return h.Machine.State == Answers && h.Machine.AnswersSince.Before(at)
}

// downByMachine reports whether the node counts as down beside a machine that failed at that time.
func (h *History) downByMachine(s Suspect, at, now time.Time) bool {
	switch m := h.Machine; {
	case h.answeredSince(at):
		return false
	case m.State == StoppedAnswering:
		return true
	// It may be the probe that has failed, for the other machine too.
	case m.State == Unreachable && !m.SettledAt.IsZero() && m.Unanswered.From.After(at.Add(-sameMoment)):
		return true
	// The other machine may be about to answer again as well, so its dial starts again.
	case m.State == Answers && now.Before(m.AnswersSince.Add(max(sameMoment, s.Settings.UnansweredAfter))):
		return true
	}
	// The probe cannot vouch for this one. Its Lease tells a real outage, which has a cooldown, from a blip or a fault of the probe's.
	return h.downByLease(s.Rules, at.Add(sameMoment), now)
}

// Source is a Watcher or a Reported.
type Source interface {
	// Evidence returns nil unless the node may be silent. Lease is nil, or else the evidence must bear it out.
	Evidence(node *corev1.Node, lease *coordinationv1.Lease, now time.Time) *Evidence
	// Deleted returns stand-ins for the Nodes that were deleted while their machines did not answer.
	Deleted() []*corev1.Node
	// Histories returns what has been seen of each of those nodes.
	Histories(nodes []string) []History
	// Unwatched returns the time before this source began to watch the Leases, in which
	// an outage may have gone unrecorded. It has no length if nothing points to one.
	Unwatched() Period
}

// Census is a profile's brake by the nodes' conditions, with the nodes that it counts on each side.
type Census struct {
	Brake    verdict.Brake
	Up, Down []string
}

// Suspect is a node that has failed or may have, as one profile sees it.
type Suspect struct {
	Rules    *verdict.Rules
	Settings Settings
	State    verdict.Node
	// Evidence may be nil.
	Evidence *Evidence
	// Due is set once the evidence is enough for the profile to find the node silent, and
	// OnlySilent if nothing else then says that the node's kubelet is gone.
	Due, OnlySilent bool
	// RecordedDown is the count in the node's BrakeRecord, or zero.
	RecordedDown int
}

// BrakeCounter counts the brake for one node. Kubernetes marks the nodes of a mass failure down one by one,
// and most of a minute late, so the conditions alone would let the first look alone.
//
// Each count goes through all nodes, and a mass failure needs thousands at once. So the
// nodes that have failed within the same moment share one, for a moment.
type BrakeCounter struct {
	source Source

	mu        sync.Mutex
	countedAt time.Time
	histories map[censusKey]censusHistories
	counts    map[countKey]verdict.Brake
}

type censusKey struct {
	rules *verdict.Rules
	brake verdict.Brake
}

type censusHistories struct{ up, down []History }

type countKey struct {
	censusKey
	failedAt   time.Time
	byMachines bool
}

// NewBrakeCounter returns a BrakeCounter that learns of the other nodes from that source.
func NewBrakeCounter(source Source) *BrakeCounter { return &BrakeCounter{source: source} }

// BrakeFor returns the brake for one node. Beside a machine that has stopped answering,
// the others are up if they answer. Beside any other node, they are up if they renew their Leases.
func (c *BrakeCounter) BrakeFor(s Suspect, census Census, now time.Time) verdict.Brake {
	if s.State.Fenced() {
		return census.Brake
	}
	b, missed := census.Brake, s.State.MissedRenewal()
	failedAt, machineFailed := s.machineFailure()
	// Where the probe's word is all there is against a node, the machines decide. Otherwise they only ever speed things up.
	machinesDecide := machineFailed && (s.Evidence.Deleted || s.OnlySilent && s.Settings.UnansweredAfter > 0)
	if !machinesDecide && !missed.IsZero() && !b.Engaged() {
		b = c.count(s, census, missed, false, now)
	}
	if machinesDecide || machineFailed && b.Engaged() {
		if byMachines := c.count(s, census, failedAt, true, now); machinesDecide || !byMachines.Engaged() {
			b = byMachines
		}
	}

	// Of an outage that ended before this process began to watch, it is taken that it ended just then.
	unwatched, down := c.source.Unwatched(), s.RecordedDown
	if missed.After(unwatched.From) && missed.Before(unwatched.Until) {
		down = b.Nodes
	}
	if added := min(down, b.Nodes) - b.Down; added > 0 && now.Before(unwatched.Until.Add(s.Rules.Cooldown)) {
		b.Down, b.Unheard = b.Down+added, b.Unheard+added
	}
	return b
}

// machineFailure returns when the node failed, if it is known that its machine did. An outage that is too
// short to make it silent is no such failure, or a blip would release the brake for a node that is down.
func (s Suspect) machineFailure() (at time.Time, known bool) {
	if s.Evidence == nil || s.Evidence.Machine.State != StoppedAnswering {
		return at, false
	}
	stopped, missed := s.Evidence.Machine.Unanswered.From, s.State.MissedRenewal()
	explainsLease := s.Settings.UnansweredAfter == 0 && !missed.IsZero() && stopped.Before(missed.Add(sameMoment))
	// A process that was paused learns late that a machine has stopped.
	return times.MinNonZero(stopped, missed), s.Due || explainsLease
}

func (c *BrakeCounter) count(s Suspect, census Census, failedAt time.Time, byMachines bool, now time.Time) verdict.Brake {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.countedAt) >= RecountInterval {
		c.countedAt, c.histories, c.counts = time.Now(), map[censusKey]censusHistories{}, map[countKey]verdict.Brake{}
	}
	k := countKey{censusKey{s.Rules, census.Brake}, failedAt.Add(RecountInterval).Truncate(RecountInterval).UTC(), byMachines}
	if b, counted := c.counts[k]; counted {
		return b
	}
	others, read := c.histories[k.censusKey]
	if !read {
		others = censusHistories{up: c.source.Histories(census.Up), down: c.source.Histories(census.Down)}
		c.histories[k.censusKey] = others
	}

	b := census.Brake
	for i := range others.up {
		if other := &others.up[i]; byMachines && other.downByMachine(s, k.failedAt, now) || !byMachines && other.downByLease(s.Rules, k.failedAt, now) {
			b.Down++
			b.Unheard++
		}
	}
	// To overrule Kubernetes on which nodes are down, a profile must have asked to go by the machines.
	for i := range others.down {
		if byMachines && s.Settings.UnansweredAfter > 0 && others.down[i].answeredSince(k.failedAt) {
			b.Down--
		}
	}
	c.counts[k] = b
	return b
}
