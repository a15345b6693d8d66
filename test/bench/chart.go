package main

import (
	"cmp"
	"fmt"
	"html"
	"path/filepath"
	"slices"

	"lifeboat.dev/lifeboat/test/results"
)

// The chart's measures, in pixels.
const (
	columns     = 2
	margin      = 20
	legendDepth = 44
	panelWidth  = 470
	titleDepth  = 14
	panelGap    = 30
	labelWidth  = 140
	barWidth    = 170
	barPitch    = 22
	barDepth    = 14
)

const (
	ourColor  = "#f08c2e"
	peerColor = "#b4bdc8"
	inkColor  = "#1f2328"
)

// drawing is the elements of an SVG image.
type drawing []byte

// saveChart draws one panel for each figure.
func saveChart(dir string, all []result) error {
	var figures []figure
	for _, r := range all {
		figures = append(figures, r.Figures...)
	}
	var d drawing
	d.legend()
	y := float64(margin + legendDepth)
	for line := range slices.Chunk(figures, columns) {
		bars := 0
		for i, f := range line {
			d.panel(float64(margin+i*panelWidth), y, f)
			bars = max(bars, len(f.Series))
		}
		y += float64(titleDepth + bars*barPitch + panelGap)
	}
	// It has a background of its own, so that it can be read on a dark page.
	const image = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]g" viewBox="0 0 %[1]d %[2]g" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="%[3]s">
<title>Lifeboat against its peers</title>
<rect width="100%%" height="100%%" fill="white"/>
%[4]s</svg>
`
	return results.WriteFile(filepath.Join(dir, "performance.svg"), fmt.Appendf(nil, image, margin+columns*panelWidth, y-margin, inkColor, []byte(d)))
}

func (d *drawing) legend() {
	d.rect(margin, margin-4, barDepth, barDepth, ourColor)
	d.text(margin+20, margin+7, "", "Lifeboat")
	d.rect(margin+90, margin-4, barDepth, barDepth, peerColor)
	d.text(margin+110, margin+7, "", "peer")
	d.text(margin+170, margin+7, "", "Shorter is better. A bar is the median, a dot is one sample, and each panel has its own scale from zero.")
}

func (d *drawing) panel(x, y float64, f figure) {
	d.text(x, y, ` font-weight="bold"`, f.Title+", "+f.Unit)
	var longest float64
	for _, s := range f.Series {
		longest = max(longest, s.spread().Max)
	}
	scale := barWidth / cmp.Or(longest, 1) // Every sample may be zero.
	for i, s := range f.Series {
		d.bar(x+labelWidth, y+float64(titleDepth-4+i*barPitch), scale, s)
	}
}

func (d *drawing) bar(x, y, scale float64, s series) {
	color, spread := peerColor, s.spread()
	if s.Ours {
		color = ourColor
	}
	d.text(x-8, y+11, ` text-anchor="end"`, s.Name)
	d.rect(x, y, max(spread.Median*scale, 2), barDepth, color)
	for _, sample := range s.Samples {
		*d = fmt.Appendf(*d, `<circle cx="%.1f" cy="%g" r="1.8" opacity="0.55"/>`+"\n", x+sample*scale, y+barDepth/2)
	}
	d.text(x+spread.Max*scale+8, y+11, "", spread.String())
}

func (d *drawing) rect(x, y, width, height float64, color string) {
	*d = fmt.Appendf(*d, `<rect x="%g" y="%g" width="%.1f" height="%g" fill="%s"/>`+"\n", x, y, width, height, color)
}

func (d *drawing) text(x, y float64, attributes, content string) {
	*d = fmt.Appendf(*d, `<text x="%.1f" y="%g"%s>%s</text>`+"\n", x, y, attributes, html.EscapeString(content))
}
