package kafka

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable quotes text that holds control characters or is not UTF-8. Clients choose the names
// of groups and members, so these must not reach a terminal or a table as they are.
func Printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
