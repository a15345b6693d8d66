package main

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestJudgeWaiting(t *testing.T) {
	const full, noNode = `SchedulingQuota "soak" is full`, "0/10 nodes are available"
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	says := func(second int64, reason, message string) version[*corev1.Pod] {
		condition := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: message}
		return version[*corev1.Pod]{seen: at(second), object: &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{condition}}}}
	}
	unschedulable := says(0, corev1.PodReasonUnschedulable, full)
	for name, test := range map[string]struct {
		pod        timeline[*corev1.Pod]
		freezes    []freeze
		violations int
	}{
		"a moment is allowed":             {pod: timeline[*corev1.Pod]{unschedulable, says(1, reasonWaitingForQuota, full)}},
		"a reason put right late is not":  {pod: timeline[*corev1.Pod]{unschedulable, says(15, reasonWaitingForQuota, full)}, violations: 1},
		"nor is one never put right":      {pod: timeline[*corev1.Pod]{unschedulable}, violations: 1},
		"a new message restarts no clock": {pod: timeline[*corev1.Pod]{unschedulable, says(8, corev1.PodReasonUnschedulable, full+"er"), says(15, reasonWaitingForQuota, full)}, violations: 1},
		"a lack of nodes is not judged":   {pod: timeline[*corev1.Pod]{says(0, corev1.PodReasonUnschedulable, noNode)}},
		"time with no leader does not count": {
			pod:     timeline[*corev1.Pod]{unschedulable, says(15, reasonWaitingForQuota, full)},
			freezes: []freeze{{begin: at(1), takeover: at(8)}},
		},
		"a later freeze is no excuse": {
			pod:     timeline[*corev1.Pod]{unschedulable, says(15, reasonWaitingForQuota, full)},
			freezes: []freeze{{begin: at(20), takeover: at(28)}}, violations: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFindings()

			f.judgeWaiting(test.pod, test.freezes, at(60))

			if got := f.violations[waitsQuietly]; len(got) != test.violations {
				t.Errorf("got the violations %q; want %d", got, test.violations)
			}
		})
	}
}
