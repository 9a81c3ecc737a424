// Package narrate lays out what the demo and the labs have to tell: numbered steps, with
// sentences, commands and evidence indented under them.
package narrate

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

const (
	indent = "   "
	width  = 100
)

// Page writes to Out, whose owner checks for failed writes.
type Page struct {
	Out   io.Writer
	steps int
	// afterText is false at the start and after a blank line, where another would be one too many.
	afterText bool
}

// Step starts the next numbered step.
func (p *Page) Step(title string) {
	p.steps++
	p.Heading(fmt.Sprintf("%d. %s", p.steps, title))
}

// Heading writes a line at the margin, between blank ones.
func (p *Page) Heading(text string) {
	p.line("")
	p.line(text)
	p.line("")
}

func (p *Page) line(text string) {
	if text != "" || p.afterText {
		fmt.Fprintln(p.Out, text)
	}
	p.afterText = text != ""
}

// Say writes a paragraph, broken into lines at its spaces.
func (p *Page) Say(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	for len(text) > width {
		space := strings.LastIndexByte(text[:width], ' ')
		if space < 0 {
			break
		}
		p.Quote(text[:space])
		text = text[space+1:]
	}
	p.Quote(text)
}

// Quote indents text, and leaves its lines as they are.
func (p *Page) Quote(text string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(line, " \n"); line != "" {
			line = indent + line
		}
		p.line(line)
	}
}

// Show quotes what print writes, with tab-separated cells lined up in columns.
func (p *Page) Show(print func(io.Writer) error) error {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if err := print(columns); err != nil {
		return err
	}
	err := columns.Flush()
	p.Quote(text.String())
	return err
}

// Count gives "1 record" or "2 records".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
