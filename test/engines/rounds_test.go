package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyStuckJobsLoseTheirNodesTogether(t *testing.T) {
	var jobs []*job
	for _, s := range []scenario{{}, {stuck: true}, {}, {untilUnknown: true}, {stuck: true}} {
		jobs = append(jobs, &job{scenario: s})
	}

	if diff := cmp.Diff([][]int{{3}, {0}, {2}, {1, 4}}, turns(jobs)); diff != "" {
		t.Errorf("the turns differ (-want +got):\n%s", diff)
	}
}

func TestAJobMustResumeFromItsCheckpoint(t *testing.T) {
	for restored, wantErr := range map[int]bool{0: true, 2: true, 3: false, 4: false} {
		r := newReport(setup{}, []result{{Trials: []trial{{Running: 20, Checkpoint: 3, Restored: restored}}}})

		if err := r.check(); (err != nil) != wantErr {
			t.Errorf("resuming from checkpoint %d after checkpoint 3 gave the error %v", restored, err)
		}
	}
}
