package verdict

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Brake stops all work on unfenced nodes while too many are down: that many
// failures at once point at the network or the control plane, not at the nodes.
type Brake struct {
	// Down counts the unfenced nodes that are down or within their cooldown.
	Down int
	// Allowed is the most that Down may be.
	Allowed int
	// Nodes is the number of selected nodes.
	Nodes int
	// Changes is when the next cooldown ends. It is zero if none is running.
	Changes time.Time
}

// Engaged reports whether too many nodes are down.
func (b Brake) Engaged() bool { return b.Down > b.Allowed }

// Holds is Engaged under its earlier name.
//
// Deprecated: Use Engaged.
func (b Brake) Holds() bool { return b.Engaged() }

func (b Brake) String() string {
	return fmt.Sprintf("%d of %d nodes are down or only just back, and maxNotReadyNodes allows %d", b.Down, b.Nodes, b.Allowed)
}

// Brake reads the brake off all selected nodes.
func (r Rules) Brake(nodes []Node, now time.Time) Brake {
	b := Brake{Nodes: len(nodes), Allowed: allowedDown(r.MaxNotReadyNodes, len(nodes))}
	for i := range nodes {
		node := &nodes[i]
		if node.Down() {
			if !node.Fenced() {
				b.Down++
			}
			continue
		}
		joined := node.Since.Sub(node.created) <= r.Cooldown
		if end := node.Since.Add(r.Cooldown); r.Cooldown > 0 && !joined && now.Before(end) {
			b.Down++
			if b.Changes.IsZero() || end.Before(b.Changes) {
				b.Changes = end
			}
		}
	}
	return b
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
