package main

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestJudgeBindings(t *testing.T) {
	type pods = timeline[*corev1.Pod]
	is := func(second int64, name string, phase corev1.PodPhase) version[*corev1.Pod] {
		return version[*corev1.Pod]{seen: time.Unix(second, 0), object: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "strict", Name: name, UID: types.UID(name)},
			Spec:       corev1.PodSpec{NodeName: nodeName(0), SchedulerName: schedulerName},
			Status:     corev1.PodStatus{Phase: phase},
		}}
	}
	var full pods
	for i := range workloadIn("strict").quota {
		full = append(full, is(0, string('a'+i), corev1.PodRunning))
	}
	failed, revived := is(10, "a", corev1.PodFailed), is(11, "a", corev1.PodRunning)
	newcomer := func(second int64) version[*corev1.Pod] { return is(second, "new", corev1.PodPending) }
	for name, test := range map[string]struct {
		then       pods
		violations int
	}{
		"a full quota has no room":                     {then: pods{newcomer(10)}, violations: 1},
		"a failed pod leaves room":                     {then: pods{failed, newcomer(10)}},
		"a pod's return to Running is not a binding":   {then: pods{failed, newcomer(10), revived}},
		"a binding may cross a pod's return":           {then: pods{failed, revived, newcomer(12)}},
		"a pod that returned earlier takes room again": {then: pods{failed, revived, newcomer(13)}, violations: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFindings()

			f.judgeBindings(slices.Concat(full, test.then), nodeRecord{})

			if got := f.violations[keepsQuota]; len(got) != test.violations {
				t.Errorf("the violations are %q, want %d", got, test.violations)
			}
			if got, want := f.done[bindings], len(full)+1; got != want {
				t.Errorf("%d bindings were judged, want %d", got, want)
			}
		})
	}
}
