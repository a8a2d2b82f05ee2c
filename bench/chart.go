package main

import (
	"bytes"
	"fmt"
)

// The chart's layout, in pixels.
const (
	chartWidth = 860
	chartHead  = 68
	barsLeft   = 200
	longestBar = 400
	barPitch   = 20
	groupGap   = 16
)

// drawChart draws braid's rate over each peer's warm one as an SVG, or gives nil if
// no workload has both.
func drawChart(all results) []byte {
	type bar struct {
		workload, engine string
		rate             float64
	}
	var bars []bar
	var highest float64
	all.eachCompared(func(workload, engine string, s series) {
		rate := s.median(warmRate)
		if engine == braidName {
			rate = s.median(wholeRate)
		}
		if rate > 0 && all.timesFastestPeer(workload, warmRate) > 0 {
			bars, highest = append(bars, bar{workload, engine, rate}), max(highest, rate)
		}
	})
	if bars == nil {
		return nil
	}

	var body bytes.Buffer
	y := chartHead - groupGap
	for _, b := range bars {
		colour, label := "#afb8c1", asRate(b.rate)
		if b.engine == braidName {
			y += groupGap
			colour = "#0969da"
			label += fmt.Sprintf(`<tspan dx="8" font-weight="600" fill="%s">%s × the fastest peer</tspan>`,
				colour, asTimes(all.timesFastestPeer(b.workload, warmRate)))
			fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="600">%s</text>`+"\n", y+13, b.workload)
		}
		width := max(1, longestBar*b.rate/highest)
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y+13, engineTitles[b.engine])
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barsLeft, y, width, colour)
		fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", barsLeft+width+6, y+13, label)
		y += barPitch
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>%[3]s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="600">%[3]s</text>
<text x="16" y="47" fill="#59636e">braid's whole run, exactly once into ClickHouse. The peers are warm, and discard their rows. Longer is better.</text>
%[4]s</svg>
`, chartWidth, y+groupGap, "Input rows per CPU-second", &body)
}
