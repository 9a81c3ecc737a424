package testenv

import (
	"strings"
	"testing"
)

// WantPhrases requires that text has each of the phrases.
func WantPhrases(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

// WantError requires an error whose message has each of the phrases.
func WantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one that mentions %q", phrases)
	}
	WantPhrases(t, err.Error(), phrases...)
}
