package verdict

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"lifeboat.dev/lifeboat/internal/times"
)

// Brake stops all work on unfenced nodes while too many are down: that many
// failures at once point at the network or the control plane, not at the nodes.
type Brake struct {
	// Down counts those of Nodes that are down or within their cooldown.
	Down int
	// Unheard are those of Down that are Ready, and that CountUnheard has added.
	Unheard int
	// Allowed is the most that Down may be.
	Allowed int
	// Nodes is the number of selected nodes that are neither fenced nor forgotten.
	Nodes int
	// Changes is when the next cooldown ends or the next node is forgotten, or zero.
	Changes time.Time
}

// Engaged reports whether too many nodes are down.
func (b Brake) Engaged() bool { return b.Down > b.Allowed }

// Holds is Engaged under its earlier name.
//
// Deprecated: Use Engaged.
func (b Brake) Holds() bool { return b.Engaged() }

func (b Brake) String() string {
	state := "down or only just back"
	if b.Unheard > 0 {
		state = "down, not renewing their Lease or only just back"
	}
	return fmt.Sprintf("%d of %d nodes are %s, and maxNotReadyNodes allows %d", b.Down, b.Nodes, state, b.Allowed)
}

// Brake reads the brake off all selected nodes.
func (r Rules) Brake(nodes []Node, now time.Time) Brake {
	var b Brake
	for i := range nodes {
		node := &nodes[i]
		down, until := r.countsAsDown(node)
		over := !until.IsZero() && !now.Before(until)
		// A node that is known to be off, or long given up, says nothing about today's network.
		if node.Fenced() || node.Down() && over {
			continue
		}
		if b.Nodes++; !down || over {
			continue
		}
		b.Down++
		b.Changes = times.MinNonZero(b.Changes, until)
	}
	b.Allowed = allowedDown(r.MaxNotReadyNodes, b.Nodes)
	return b
}

// CountsAsUp reports whether the brake counts a node as up.
func (r Rules) CountsAsUp(node Node, now time.Time) bool {
	down, until := r.countsAsDown(&node)
	return !node.Down() && (!down || !now.Before(until))
}

// countsAsDown reports whether a node's state makes it count as down, and until when. Zero means for ever.
func (r Rules) countsAsDown(node *Node) (down bool, until time.Time) {
	switch {
	case !node.Down():
		joined := node.Since.Sub(node.created) <= r.Cooldown
		return r.Cooldown > 0 && !joined, node.Since.Add(r.Cooldown)
	case r.ForgetAfter > 0:
		return true, node.Since.Add(r.ForgetAfter)
	}
	return true, time.Time{}
}

func allowedDown(limit intstr.IntOrString, nodes int) int {
	if limit.Type == intstr.Int {
		return limit.IntValue()
	}
	percent, err := intstr.GetScaledValueFromIntOrPercent(&limit, 100, false)
	if err != nil || percent <= 0 {
		return 0
	}
	return max(1, nodes*percent/100)
}
