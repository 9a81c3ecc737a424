package console

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// maxShownBytes is how much of a key, a value or a znode goes to the page.
const maxShownBytes = 2048

// show gives data as text, quoted if it is binary, or nil for null.
func show(data []byte) *string {
	if data == nil {
		return nil
	}
	kept, remark := shorten(data)
	if !utf8.Valid(kept) || bytes.ContainsFunc(kept, isBinary) {
		return new(strconv.Quote(string(kept)) + remark)
	}
	return new(string(kept) + remark)
}

// isBinary allows more than a terminal could: a page lays out line breaks, tabs and any kind of space.
func isBinary(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' }

func clip(text string) string {
	kept, remark := shorten(text)
	return kept + remark
}

// shorten cuts between characters, so that text does not turn into binary.
func shorten[Text string | []byte](text Text) (kept Text, remark string) {
	if len(text) <= maxShownBytes {
		return text, ""
	}
	end := maxShownBytes
	for end > maxShownBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end], fmt.Sprintf("… (%d bytes in all)", len(text))
}

// last keeps the end of a list.
func last[Item any](items []Item, n int) []Item { return items[max(0, len(items)-n):] }
