package testenv

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// WantEqual requires that two values are deeply equal, and shows how they differ.
func WantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// WantErrorIs requires an error of a kind, whose message has each of the phrases.
func WantErrorIs(t testing.TB, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v; want an error of kind %q", err, kind)
	}
	WantError(t, err, phrases...)
}
