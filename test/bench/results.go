// Package bench measures Gregor beside Apache Kafka. The workloads are tests under the build tag
// bench, since they need real Kafka and a quiet machine; docs/performance.md has the command.
// The files without the tag turn their samples into a table and a chart.
package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

// Side says whom a sample describes.
type Side int

// The peer is Kafka, unless a figure's name says otherwise.
const (
	Gregor Side = iota
	Peer
)

// Goal bounds the ratio of Gregor's median to the peer's. The zero value asks for nothing.
type Goal struct{ AtLeast, AtMost float64 }

func (g Goal) judge(ratio float64) string {
	verdict := map[bool]string{true: "met", false: "**missed**"}
	switch {
	case g.AtLeast > 0:
		return fmt.Sprintf("≥ %v, %s", g.AtLeast, verdict[ratio >= g.AtLeast])
	case g.AtMost > 0:
		return fmt.Sprintf("≤ %v, %s", g.AtMost, verdict[ratio <= g.AtMost])
	}
	return ""
}

// Figure is one line of the table.
type Figure struct {
	Workload, Unit string
	Goal           Goal
}

// Results collects samples. The zero value is ready.
type Results struct {
	order   []Figure
	samples map[Figure]*[2][]float64
	changed []Figure
}

// Add records the outcome of one run.
func (r *Results) Add(figure Figure, side Side, sample float64) {
	if r.samples[figure] == nil {
		if r.samples == nil {
			r.samples = map[Figure]*[2][]float64{}
		}
		r.order, r.samples[figure] = append(r.order, figure), new([2][]float64)
	}
	r.samples[figure][side] = append(r.samples[figure][side], sample)
	if !slices.Contains(r.changed, figure) {
		r.changed = append(r.changed, figure)
	}
}

// Median is NaN for a figure that was not measured.
func (r *Results) Median(figure Figure, side Side) float64 {
	if r.samples[figure] == nil {
		return math.NaN()
	}
	return Quantile(r.samples[figure][side], 0.5)
}

// Quantile returns the least sample that is no less than that share of them, or NaN of none.
func Quantile(samples []float64, share float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	rank := int(math.Ceil(share * float64(len(samples))))
	return slices.Sorted(slices.Values(samples))[max(rank, 1)-1]
}

// PrintTable prints Markdown: each side's median and range, and how the ratio compares with the goal.
func (r *Results) PrintTable(out io.Writer) {
	fmt.Fprintln(out, "| Workload | Unit | Gregor | Kafka | Ratio | Goal |\n|---|---|---|---|---|---|")
	r.printRows(out, r.order)
}

// PrintChanged prints the rows that have gained a sample since it was last called.
func (r *Results) PrintChanged(out io.Writer) {
	r.printRows(out, r.changed)
	r.changed = nil
}

func (r *Results) printRows(out io.Writer, figures []Figure) {
	for _, figure := range figures {
		ratio, verdict := "", ""
		if value := r.Median(figure, Gregor) / r.Median(figure, Peer); !math.IsNaN(value) {
			ratio, verdict = rounded(value), figure.Goal.judge(value)
		}
		sides := r.samples[figure]
		fmt.Fprintf(out, "| %s | %s | %s | %s | %s | %s |\n",
			figure.Workload, figure.Unit, summary(sides[Gregor]), summary(sides[Peer]), ratio, verdict)
	}
}

func summary(samples []float64) string {
	switch len(samples) {
	case 0:
		return ""
	case 1:
		return rounded(samples[0])
	}
	return fmt.Sprintf("%s (%s–%s)", rounded(Quantile(samples, 0.5)), rounded(slices.Min(samples)), rounded(slices.Max(samples)))
}

// rounded keeps three significant digits, or all before the point.
func rounded(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
