package stats_test

import (
	"math"
	"slices"
	"testing"

	"lifeboat.dev/lifeboat/test/stats"
)

var never = math.Inf(1)

func TestSpread(t *testing.T) {
	for name, test := range map[string]struct {
		samples []float64
		want    string
	}{
		"one sample is its own median":           {[]float64{7}, "7 (7 to 7)"},
		"an odd number has a middle one":         {[]float64{9, 1, 2}, "2 (1 to 9)"},
		"an even number has the mean of two":     {[]float64{9, 1, 2, 5}, "3.5 (1 to 9)"},
		"a trial that never ended raises it":     {[]float64{never, 1, 2}, "2 (1 to -)"},
		"there is none if most never ended":      {[]float64{never, 1, never}, "- (1 to -)"},
		"there is only a dash if none ended":     {[]float64{never, never}, "-"},
		"each number has three digits at most":   {[]float64{0.012345, 12.345, 35149}, "12.3 (0.0123 to 35100)"},
		"zero and negative numbers are in order": {[]float64{0, -33.66, 4}, "0 (-33.7 to 4)"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := stats.SpreadOf(test.samples).String(); got != test.want {
				t.Errorf("the spread of %v is %q, want %q", test.samples, got, test.want)
			}
		})
	}
}

func TestSpreadLeavesTheSamplesInTheOrderOfTheirRounds(t *testing.T) {
	samples := []float64{3, 1, 2}

	stats.SpreadOf(samples)

	if want := []float64{3, 1, 2}; !slices.Equal(samples, want) {
		t.Errorf("the samples are now %v, want %v", samples, want)
	}
}

func TestRatioComparesWithinEachRound(t *testing.T) {
	// The ratio of the medians would be 4 over 4.
	if got := stats.Ratio([]float64{2, 8, 4}, []float64{1, 4, 8}); got != 2 {
		t.Errorf("the ratio is %v, want 2", got)
	}
}

func TestRoundKeepsSignificantDigits(t *testing.T) {
	for value, want := range map[float64]float64{0.000123456: 0.0001235, 123456: 123500, -1.23449: -1.234, 0: 0, never: never} {
		if got := stats.Round(value, 4); got != want {
			t.Errorf("%v is rounded to %v, want %v", value, got, want)
		}
	}
}

func TestTableAlignsEachBlockOfLinesByItself(t *testing.T) {
	got := stats.Table([]byte("ROW\tTIME\noutage\t3\n\nA\tB\n"))

	if want := "ROW     TIME\noutage  3\n\nA  B\n"; got != want {
		t.Errorf("the table is %q, want %q", got, want)
	}
}
