package launch

import (
	"strings"
	"testing"
)

func TestTheStreamingPolicyLacksOnlyTheArgumentsThatAreLeftOut(t *testing.T) {
	policy, err := StreamingPolicy("silentAfter", "evictAfter")
	if err != nil {
		t.Fatal(err)
	}

	for text, want := range map[string]bool{
		"kind: DeschedulerPolicy": true, "name: flink": true, "name: spark": true, " liveEvictAfter:": true,
		" silentAfter:": false, " evictAfter:": false, "kind: Deployment": false,
	} {
		if got := strings.Contains(policy, text); got != want {
			t.Errorf("the policy has %q: %t, want %t", text, got, want)
		}
	}
}

func TestLeavingOutAnArgumentThatIsNotSetFails(t *testing.T) {
	if _, err := StreamingPolicy("silentAftre"); err == nil {
		t.Error("got no error, so a control could run with the very settings that it is compared with")
	}
}
