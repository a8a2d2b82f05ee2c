package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 860
	chartHead  = 84
	chartFoot  = 16
	barsLeft   = 150
	longestBar = 640
	barPitch   = 18
)

// goalTimes is where the chart has a line.
const goalTimes = 10

// drawChart draws braid's rate over Flink's as an SVG, or gives nil if no workload has both.
func drawChart(all results) []byte {
	bars := slices.DeleteFunc(all.comparisons(), func(c comparison) bool { return c.peer != flinkName || c.times() == 0 })
	if len(bars) == 0 {
		return nil
	}
	scale := longestBar / max(goalTimes, sampleOf(bars, comparison.times).highest())
	bottom := chartHead + len(bars)*barPitch

	var body bytes.Buffer
	fmt.Fprintf(&body, `<path d="M%.1f %dV%d" stroke="#59636e" stroke-dasharray="3"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%[5]d times</text>`+"\n",
		barsLeft+goalTimes*scale, chartHead-8, bottom, chartHead-14, goalTimes)
	for i, b := range bars {
		y, width, colour := chartHead+i*barPitch, b.times()*scale, "#80b3f0"
		if strings.HasPrefix(b.workload, "live/") {
			colour = "#0969da"
		} else if strings.HasPrefix(b.workload, nexmarkSuite) {
			colour = "#afb8c1"
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y+11, b.workload)
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, barsLeft, y, width, colour)
		fmt.Fprintf(&body, `<text x="%.1f" y="%d" stroke="#fff" stroke-width="4" paint-order="stroke">%s</text>`+"\n", barsLeft+width+6, y+11, asTimes(b.times()))
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>%[3]s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="600">%[3]s</text>
<text x="16" y="47" fill="#59636e">braid's whole run, exactly once into ClickHouse. Flink is warm, and discards its rows. Longer is better.</text>
%[4]s</svg>
`, chartWidth, bottom+chartFoot, "Input rows per CPU-second, as a multiple of Flink's", &body)
}
