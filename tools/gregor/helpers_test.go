package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// outcome is what a run of gregor left behind.
type outcome struct {
	code           int
	stdout, stderr string
}

// gregor runs the program in this process, with stdin as its input.
func gregor(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr testenv.Buffer
	code := run(testenv.Context(t), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// mustGregor runs the program, requires exit 0, and returns what it printed.
func mustGregor(t *testing.T, args ...string) string {
	t.Helper()
	got := gregor(t, "", args...)
	if got.code != exitDone {
		t.Fatalf("gregor %s: exit %d\n%s%s", strings.Join(args, " "), got.code, got.stdout, got.stderr)
	}
	return got.stdout
}

// wantFailure requires an exit code, and an error that mentions each of the phrases.
func (got outcome) wantFailure(t *testing.T, code int, phrases ...string) {
	t.Helper()
	if got.code != code {
		t.Errorf("exit %d, want %d\n%s%s", got.code, code, got.stdout, got.stderr)
	}
	testenv.WantPhrases(t, got.stderr, phrases...)
}

// mustProduce sends each of the lines as a record.
func mustProduce(t *testing.T, lines string, flags ...string) {
	t.Helper()
	if got := gregor(t, lines, append([]string{"produce"}, flags...)...); got.code != exitDone {
		t.Fatalf("produce: exit %d\n%s", got.code, got.stderr)
	}
}

func awaitPhrase(t *testing.T, output *testenv.Buffer, phrase string) {
	t.Helper()
	testenv.Eventually(t, phrase, func() error {
		if text := output.String(); !strings.Contains(text, phrase) {
			return errors.New(text)
		}
		return nil
	})
}

// operator runs commands against one address of a cluster.
type operator struct {
	t       *testing.T
	address []string
}

func (o operator) try(line string, more ...string) outcome {
	o.t.Helper()
	return gregor(o.t, "", slices.Concat(strings.Fields(line), more, o.address)...)
}

// do requires exit 0 and the phrases.
func (o operator) do(line string, phrases ...string) string {
	o.t.Helper()
	printed := mustGregor(o.t, append(strings.Fields(line), o.address...)...)
	testenv.WantPhrases(o.t, printed, phrases...)
	return printed
}

// await repeats a command until it exits 0 and prints the phrase.
func (o operator) await(line, phrase string) {
	o.t.Helper()
	testenv.Eventually(o.t, line, func() error {
		if got := o.try(line); got.code != exitDone || !strings.Contains(got.stdout, phrase) {
			return fmt.Errorf("no %q in %+v", phrase, got)
		}
		return nil
	})
}
