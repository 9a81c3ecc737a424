package bench

import (
	"fmt"
	"math"
	"strings"
)

// Panel is one plot of a chart: for each side, a positive value at each of the chart's positions.
type Panel struct {
	Title  string
	Values [2][]float64
}

// The layout of a panel, in pixels.
const (
	panelWidth, panelHeight                  = 420, 300
	plotLeft, plotRight, plotTop, plotBottom = 64.0, 380.0, 50.0, 250.0
)

var sideStyles = [2]struct{ name, colour string }{Gregor: {"Gregor", "#0b7a5c"}, Peer: {"Kafka", "#b4500f"}}

// Chart draws panels side by side as SVG. Both axes are logarithmic.
func Chart(xTitle string, positions []float64, panels ...Panel) string {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" text-anchor="middle">`+"\n",
		panelWidth*len(panels), panelHeight)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, panel := range panels {
		fmt.Fprintf(&svg, `<g transform="translate(%d)">`+"\n", i*panelWidth)
		panel.draw(&svg, xTitle, positions)
		svg.WriteString("</g>\n")
	}
	svg.WriteString("</svg>\n")
	return svg.String()
}

func (p Panel) draw(svg *strings.Builder, xTitle string, positions []float64) {
	label := func(x, y float64, attributes, text string) {
		fmt.Fprintf(svg, `<text x="%.0f" y="%.0f" %s>%s</text>`+"\n", x, y, attributes, text)
	}
	const middle, inset = (plotLeft + plotRight) / 2, 20
	across := newAxis(plotLeft+inset, plotRight-inset, positions)
	up := newAxis(plotBottom, plotTop, p.Values[:]...)
	label(middle, 20, `font-weight="bold"`, p.Title)
	label(middle, plotBottom+40, "", xTitle)
	for _, position := range positions {
		label(across.pixel(position), plotBottom+20, "", rounded(position))
	}
	for power := up.lowest; power <= up.highest; power++ {
		y := up.pixel(math.Pow(10, power))
		fmt.Fprintf(svg, `<path d="M%.0f %.0fH%.0f" stroke="#ddd"/>`+"\n", plotLeft, y, plotRight)
		label(plotLeft-6, y+4, `text-anchor="end" fill="#666"`, rounded(math.Pow(10, power)))
	}
	for side, values := range p.Values {
		fill := fmt.Sprintf(`fill="%s"`, sideStyles[side].colour)
		label(middle-35+70*float64(side), 37, fill, sideStyles[side].name)
		var points []string
		for i, value := range values {
			x, y := across.pixel(positions[i]), up.pixel(value)
			points = append(points, fmt.Sprintf("%.0f,%.0f", x, y))
			fmt.Fprintf(svg, `<circle cx="%.0f" cy="%.0f" r="3" %s/>`+"\n", x, y, fill)
			label(x, y+[2]float64{Gregor: 17, Peer: -8}[side], fill, rounded(value))
		}
		fmt.Fprintf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", strings.Join(points, " "), sideStyles[side].colour)
	}
}

// axis spreads whole powers of ten over a run of pixels.
type axis struct{ from, to, lowest, highest float64 }

func newAxis(from, to float64, series ...[]float64) axis {
	a := axis{from: from, to: to, lowest: math.Inf(1), highest: math.Inf(-1)}
	for _, values := range series {
		for _, value := range values {
			a.lowest, a.highest = min(a.lowest, math.Floor(math.Log10(value))), max(a.highest, math.Ceil(math.Log10(value)))
		}
	}
	a.highest = max(a.highest, a.lowest+1)
	return a
}

func (a axis) pixel(value float64) float64 {
	return a.from + (a.to-a.from)*(math.Log10(value)-a.lowest)/(a.highest-a.lowest)
}
