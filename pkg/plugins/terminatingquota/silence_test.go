package terminatingquota

import (
	"slices"
	"testing"
	"time"
)

func TestSilence(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(2e9+int64(seconds), 0) }
	longAgo, allUp := at(-3600), func(string) bool { return true }
	// Every Lease looks an hour old, as it would from a node with a wrong clock.
	start := func(renewing ...string) *silence {
		s := &silence{after: 15 * time.Second, nodes: map[string]*hearing{}}
		for _, node := range []string{"a", "b", "c", "d"} {
			s.hear(node, longAgo, 40*time.Second, at(0))
		}
		for _, node := range renewing {
			s.hear(node, longAgo.Add(time.Second), 40*time.Second, at(10))
		}
		return s
	}

	t.Run("a restart makes no node silent", func(t *testing.T) {
		if nodes, next, _ := start().suspects(at(14), allUp); len(nodes) > 0 || !next.Equal(at(15)) {
			t.Errorf("suspects %v, next check at %s", nodes, next)
		}
	})
	t.Run("a relist is no renewal, and a renewal ends silence", func(t *testing.T) {
		s := start("b", "c", "d")
		s.hear("a", longAgo, 40*time.Second, at(10))
		if nodes, _, doubt := s.suspects(at(15), allUp); !slices.Equal(nodes, []string{"a"}) || doubt {
			t.Fatalf("suspects %v, doubt %t", nodes, doubt)
		}
		if silent, _ := s.confirm("a", longAgo, at(15)); !silent || !s.hear("a", at(16), 40*time.Second, at(16)) {
			t.Error("want silence, then its end")
		}
	})
	t.Run("a kubelet that renews less often gets longer", func(t *testing.T) {
		s := start("b", "c", "d")
		s.hear("a", at(0), 2*time.Minute, at(0))
		if nodes, _, _ := s.suspects(at(24), allUp); len(nodes) > 0 {
			t.Errorf("suspects %v before its next renewal was due", nodes)
		}
	})
	t.Run("a newer Lease shows that the watch is behind", func(t *testing.T) {
		if silent, behind := start("b", "c", "d").confirm("a", at(14), at(15)); silent || !behind {
			t.Errorf("silent %t, behind %t", silent, behind)
		}
	})
	t.Run("most nodes at once are doubted", func(t *testing.T) {
		s := start("d")
		if _, _, doubt := s.suspects(at(15), allUp); !doubt {
			t.Fatal("three of four were believed")
		}
		s.restart(at(15))
		if nodes, _, _ := s.suspects(at(29), allUp); len(nodes) > 0 {
			t.Errorf("suspects %v before another silentAfter", nodes)
		}
	})
	t.Run("nodes that are down add no doubt", func(t *testing.T) {
		nodes, _, doubt := start("d").suspects(at(15), func(node string) bool { return node >= "c" })
		if !slices.Equal(nodes, []string{"c"}) || doubt {
			t.Errorf("suspects %v, doubt %t", nodes, doubt)
		}
	})
}
