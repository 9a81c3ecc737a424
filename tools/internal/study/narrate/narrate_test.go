package narrate

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestLayout(t *testing.T) {
	var out strings.Builder
	page := Page{Out: &out}
	long, unbreakable := strings.Repeat("a", width-1), strings.Repeat("b", 2*width)
	page.Step("One")
	page.Quote("\n\nquoted\n\n")
	page.Step("Two")
	page.Say("%s next %s", long, unbreakable)
	err := page.Show(func(w io.Writer) error {
		_, err := fmt.Fprint(w, "a\tb\nlonger\tc\n")
		return err
	})
	want := "1. One\n\n   quoted\n\n2. Two\n\n   " + long + "\n   next\n   " + unbreakable + "\n   a       b\n   longer  c\n"
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &out, want)
	}
}
