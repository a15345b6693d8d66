package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"lifeboat.dev/lifeboat/test/results"
)

var publishedDir = filepath.Join("..", "..", results.Published)

func TestThePublishedResultsTakeOnlyFullRows(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	target, err := filepath.Abs(publishedDir)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		options
		refused bool
	}{
		"a full row":                      {options{rows: "outage", full: true, output: publishedDir}, false},
		"more rounds":                     {options{rows: "outage", full: true, rounds: 9, output: publishedDir}, false},
		"only a new chart":                {options{output: publishedDir}, false},
		"a quick row, saved elsewhere":    {options{rows: "outage", output: t.TempDir()}, false},
		"a quick row":                     {options{rows: "sweep", output: publishedDir}, true},
		"a quick row, through a link":     {options{rows: "sweep", output: link}, true},
		"all rounds, but a tenth":         {options{rows: "simulate", rounds: 9, output: publishedDir}, true},
		"a tenth of a full row":           {options{rows: "outage", full: true, small: true, output: publishedDir}, true},
		"shortcuts that it does not have": {options{rows: "sweep", full: true, small: true, alone: true, output: publishedDir}, false},
		"fewer rounds":                    {options{rows: "outage", full: true, rounds: 2, output: publishedDir}, true},
		"no peers":                        {options{rows: "sweep,outage", full: true, alone: true, output: publishedDir}, true},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := test.chosenRows(); (err != nil) != test.refused {
				t.Errorf("got the error %v; want a refusal: %t", err, test.refused)
			}
		})
	}
}

func TestEveryRowIsPublishedInFullAndWithItsOrigin(t *testing.T) {
	saved, err := loadResults(publishedDir)
	if err != nil || len(saved) != len(rows) {
		t.Fatalf("got %d results and the error %v, want %d", len(saved), err, len(rows))
	}

	for i, r := range rows {
		if got := saved[i]; got.Row != r.name || !r.isFull(got.Method) || got.Commit == "" || got.Machine.CPU == "" {
			t.Errorf("in place of %s in full there is %s (%v), measured on %s", r.name, got.Row, got.Method, got.Describe())
		}
	}
}

func TestARowThatIsMeasuredAgainLeavesTheOthersAsTheyAre(t *testing.T) {
	dir := t.TempDir()
	earlier := results.Origin{Commit: "earlier", Tree: results.Clean, Machine: results.Machine{CPU: "Xeon"}}
	again := result{Row: "outage", Origin: results.Origin{Commit: "later", Tree: results.Dirty, Machine: results.Machine{CPU: "EPYC"}}}

	for _, r := range []result{{Row: "idle", Origin: earlier}, {Row: "outage", Origin: earlier}, {Row: "due", Origin: earlier}, again} {
		if err := saveResult(dir, r); err != nil {
			t.Fatal(err)
		}
	}

	got, err := loadResults(dir)
	if err != nil {
		t.Fatal(err)
	}
	want := []result{{Row: "due", Origin: earlier}, again, {Row: "idle", Origin: earlier}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(result{})); diff != "" {
		t.Errorf("the results differ (-want +got):\n%s", diff)
	}
}

func TestARowAtATenthOfItsSizeSaysSo(t *testing.T) {
	got := describeAll(nil, []result{{Row: "outage", Method: method{Rounds: 3, Tenth: true, Alone: true}}})

	if want := "outage (rounds: 3, a tenth of the size, Lifeboat alone)"; !strings.Contains(got, want) {
		t.Errorf("the table lacks %q:\n%s", want, got)
	}
}
