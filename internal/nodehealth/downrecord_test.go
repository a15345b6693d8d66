package nodehealth

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sighting is a node as it is seen at one time. Times are in seconds.
type sighting struct {
	at    int
	ready corev1.ConditionStatus
	since int
	// returnedAt is when its other conditions last changed, and createdAt when the Node was created, if that matters.
	returnedAt, createdAt int
	// reportedAt is when its kubelet last reported.
	reportedAt int
}

func (s sighting) node(record *DownRecord) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(second(s.createdAt))}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: s.ready, LastTransitionTime: metav1.NewTime(second(s.since)), LastHeartbeatTime: metav1.NewTime(second(s.reportedAt))}}
	if s.returnedAt > 0 {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeMemoryPressure, LastTransitionTime: metav1.NewTime(second(s.returnedAt))})
	}
	node.Annotations = map[string]string{DownRecordAnnotation: record.String()}
	return node
}

func TestDownRecord(t *testing.T) {
	const ready, notReady, unknown = corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown
	// Each node has been down since second 10, and was last seen so at 100.
	for name, test := range map[string]struct {
		first corev1.ConditionStatus
		then  []sighting
		// The timers count from second 10 under these values of resetAfter.
		atZero, atMinute bool
	}{
		"False to Unknown":                     {notReady, []sighting{{at: 160, ready: unknown, since: 150}}, true, true},
		"a report, and then Unknown":           {notReady, []sighting{{at: 160, ready: unknown, since: 159, reportedAt: 102}}, false, true},
		"a record from the future":             {notReady, []sighting{{at: 160, ready: unknown, since: 150}, {at: 60, ready: unknown, since: 150}}, false, false},
		"back, and not Ready":                  {unknown, []sighting{{at: 160, ready: notReady, since: 150, returnedAt: 150}}, true, true},
		"back, Ready, and not Ready":           {unknown, []sighting{{at: 160, ready: notReady, since: 150, returnedAt: 110}}, false, true},
		"a change long after it was last seen": {notReady, []sighting{{at: 200, ready: unknown, since: 191}}, false, false},
		"a change before it was last seen":     {notReady, []sighting{{at: 160, ready: unknown, since: 90}}, false, false},
		"Ready unseen, for under a minute":     {notReady, []sighting{{at: 160, ready: notReady, since: 159}}, false, true},
		"Ready unseen, perhaps for a minute":   {notReady, []sighting{{at: 160, ready: notReady, since: 160}}, false, false},
		"seen Ready, for under a minute":       {notReady, []sighting{{at: 160, ready: ready, since: 150}, {at: 220, ready: unknown, since: 209}}, false, true},
		"seen Ready, for a minute":             {notReady, []sighting{{at: 160, ready: ready, since: 150}, {at: 220, ready: unknown, since: 210}}, false, false},
		"two flaps":                            {notReady, []sighting{{at: 160, ready: notReady, since: 140}, {at: 220, ready: notReady, since: 200}}, false, true},
		"copied to a new Node":                 {notReady, []sighting{{at: 160, ready: unknown, since: 150, createdAt: 120}}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			var record *DownRecord
			for i, s := range append([]sighting{{at: 100, ready: test.first, since: 10}}, test.then...) {
				// Only the first pass is that of the profile with resetAfter, and the others must keep its part.
				var resetAfters []time.Duration
				if i == 0 {
					resetAfters = []time.Duration{time.Minute}
				}
				node := s.node(record)
				record = ReadDownRecord(node).Next(node, resetAfters, second(s.at))
			}
			for resetAfter, carried := range map[time.Duration]bool{0: test.atZero, time.Minute: test.atMinute} {
				if from := record.TimersFrom(resetAfter); carried != from.Equal(second(10)) || !carried && !from.IsZero() {
					t.Errorf("under resetAfter %s the timers count from %s; want them carried: %t", resetAfter, from, carried)
				}
			}
		})
	}
}

func TestARecordThatCannotBeReadIsNone(t *testing.T) {
	for _, value := range []string{"", "null", "[]", `{"failedAt":{"0s":"yesterday"}}`, `{"down":"many"}x`} {
		node := sighting{ready: corev1.ConditionFalse}.node(nil)
		node.Annotations = map[string]string{DownRecordAnnotation: value, BrakeRecordAnnotation: value}
		if record, down := ReadDownRecord(node), RecordedDown(node, lease("a", second(0), 40)); record != nil || down != 0 {
			t.Errorf("%q was read as %s and %d", value, record, down)
		}
	}
}
