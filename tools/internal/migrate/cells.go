package migrate

import (
	"regexp"
	"strings"
)

// A cell is kept as text by an apostrophe before it: any that a spreadsheet would run, and a name that it would trim
// or convert. In many countries a spreadsheet splits at semicolons, so a cell may begin after one too.
var (
	formula      = regexp.MustCompile(`^['\s]*[=+\-@]|^[\t\r]`)
	alterable    = regexp.MustCompile(`(?i)^'*([\s\d.]|(true|false)$)|\s$`)
	innerFormula = regexp.MustCompile(`([;\t\r\n])(['" ]*[=+\-@])`)
	innerMarked  = regexp.MustCompile(`([;\t\r\n])'(['" ]*[=+\-@])`)
)

func toCell(text string, isName bool) string {
	if text = innerFormula.ReplaceAllString(text, "$1'$2"); formula.MatchString(text) || isName && alterable.MatchString(text) {
		return "'" + text
	}
	return text
}

func fromCell(cell string) string {
	text, marked := strings.CutPrefix(cell, "'")
	if !marked || !formula.MatchString(text) && !alterable.MatchString(text) {
		text = strings.TrimSpace(cell)
	}
	return innerMarked.ReplaceAllString(text, "$1$2")
}
