package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheChartDrawsEveryOutageFigureAndAFigureOfZeros(t *testing.T) {
	measured := func(l layout) *rescuer {
		return newRescuer(l, series{Name: "any", Samples: []float64{float64(l.pods())}}, nil)
	}
	figures := append(outageFigures(measured(zoneOutage), measured(zoneOutage), measured(zoneOutage.tenth())),
		figure{Title: "A quiet log", Series: []series{{Samples: []float64{0, 0}}}})
	dir := t.TempDir()

	if err := saveChart(dir, []result{{Figures: figures}}); err != nil {
		t.Fatal(err)
	}

	chart, err := os.ReadFile(filepath.Join(dir, "performance.svg"))
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range figures {
		if !strings.Contains(string(chart), f.Title) {
			t.Errorf("the chart lacks %q", f.Title)
		}
	}
	if strings.Contains(string(chart), "NaN") || strings.Contains(string(chart), "Inf") {
		t.Errorf("the chart has a measure that is no number:\n%s", chart)
	}
}
