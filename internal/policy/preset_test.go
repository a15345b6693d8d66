package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestThePresetGivesDefaultsAndAnyArgumentBesideItWins(t *testing.T) {
	const rest = "waitForTaint: false, forceRemoveAfter: 0s, resetAfter: 1m, forgetAfter: 24h, silentTaintKey: status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent"
	outline := func(args string) Outline {
		p, err := Read("test", strings.NewReader(withArgs("{"+args+"}")))
		if err != nil {
			t.Fatal(err)
		}
		return p.Outlines()[0]
	}
	for beside, want := range map[string]string{
		"":                     "unansweredAfter: 10s, silentAfter: 15s, evictAfter: 0s, liveEvictAfter: 5m, " + rest,
		"unansweredAfter: 32s": "unansweredAfter: 32s, silentAfter: 37s, evictAfter: 0s, liveEvictAfter: 5m, " + rest,
		"unansweredAfter: 0s":  "silentAfter: 15s, evictAfter: 0s, liveEvictAfter: 5m, " + rest,
		"silentAfter: 0s":      "evictAfter: 0s, liveEvictAfter: 5m, " + rest,
		"evictAfter: 10m":      "unansweredAfter: 10s, evictAfter: 10m, liveEvictAfter: 10m, " + rest,
		"waitForTaint: true, forceRemoveAfter: 1m, resetAfter: 0s, forgetAfter: 0s, silentTaintKey: a/b, liveEvictAfter: 1s": "unansweredAfter: 10s, evictAfter: 0s, liveEvictAfter: 1s, silentTaintKey: a/b",
	} {
		got, spelt := outline("preset: Fast, "+beside), outline(want)
		if diff := cmp.Diff(spelt.Rules, got.Rules) + cmp.Diff(spelt.Health, got.Health); diff != "" || !got.Fast || got.ProtectsLocalStorage {
			t.Errorf("beside %q: %+v, and -want +got:\n%s", beside, got, diff)
		}
	}
}
