package verdict

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestANodeMayBeFencedOnlyIfItHasShownNoLife(t *testing.T) {
	dead, stale := nodeThatIs(corev1.ConditionUnknown, time.Hour), leaseRenewed(time.Hour)
	recreated := dead.DeepCopy()
	recreated.UID = "another"
	for name, tc := range map[string]struct {
		before, lease *coordinationv1.Lease
		node          *corev1.Node
		want          string
	}{
		"nothing has changed":                {stale, stale, dead, "<nil>"},
		"it has no Lease":                    {nil, nil, dead, "<nil>"},
		"it is Ready":                        {stale, stale, nodeThatIs(corev1.ConditionTrue, 0), "is Ready"},
		"its Lease is fresh":                 {stale, leaseRenewed(3 * time.Second), dead, "renewed 3s ago"},
		"it renewed by a clock that is late": {stale, leaseRenewed(time.Hour - time.Second), dead, "signs of life"},
		"it has made a Lease":                {nil, stale, dead, "signs of life"},
		"another node has its name":          {stale, stale, recreated, "signs of life"},
	} {
		if err := (FenceRequest{Node: dead, Lease: tc.before}).Check(tc.node, tc.lease, now); !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

func TestAFenceWaitsOnlyForAKubeletThatWasLastHeardFrom(t *testing.T) {
	const renewalInterval = 10 * time.Second
	if wait := (FenceRequest{Node: nodeThatIs(corev1.ConditionFalse, time.Hour)}).Wait(); wait <= renewalInterval {
		t.Errorf("at Ready=False it waits %s", wait)
	}
	if wait := (FenceRequest{Node: nodeThatIs(corev1.ConditionUnknown, time.Hour)}).Wait(); wait != 0 {
		t.Errorf("at Ready=Unknown it waits %s", wait)
	}
}
