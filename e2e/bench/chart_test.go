package bench

import (
	"fmt"
	"math"
	"strings"
)

// chart draws a pair of bars for each change, on a logarithmic scale.
func chart(changes []comparison) string {
	const left, decade, pitch = 210, 110, 44
	var svg strings.Builder
	height := pitch*len(changes) + 30
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n", height)
	for power := range 5 {
		fmt.Fprintf(&svg, `<path d="M%d 4V%d" stroke="#ddd"/><text x="%[1]d" y="%[3]d" text-anchor="middle">%[4]g ms</text>`+"\n",
			left+power*decade, height-24, height-8, math.Pow10(power))
	}
	for i, c := range changes {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, i*pitch+28,
			strings.TrimSuffix(c.name, median("")))
		for j, bar := range []struct {
			label, colour string
			value         float64
		}{{"stock", "#999", c.best()}, {"kiln", "#c8501e", c.kiln}} {
			width, top := max(1, decade*math.Log10(bar.value)), i*pitch+8+j*16
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="14" fill=%q/><text x="%.0f" y="%d">%s %s</text>`+"\n", left, top,
				width, bar.colour, left+width+6, top+12, bar.label, number(bar.value))
		}
	}
	return svg.String() + "</svg>\n"
}
