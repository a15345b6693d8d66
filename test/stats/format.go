package stats

import (
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Round keeps that many significant digits.
func Round(value float64, digits int) float64 {
	if value == 0 || !Finite(value) {
		return value
	}
	scale := math.Pow10(digits - 1 - int(math.Floor(math.Log10(math.Abs(value)))))
	return math.Round(value*scale) / scale
}

// Format gives three significant digits, or a dash for a value that is not finite.
func Format[T ~float64](value T) string {
	if !Finite(value) {
		return "-"
	}
	return strconv.FormatFloat(Round(float64(value), 3), 'f', -1, 32)
}

// Table aligns the columns of a text, which are separated by tabs.
func Table(text []byte) string {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = table.Write(text) // A Builder never fails.
	_ = table.Flush()
	return aligned.String()
}
