package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

const (
	// patience bounds each step. A learner's pause between steps does not count.
	patience     = 2 * time.Minute
	pollInterval = 10 * time.Millisecond
)

// experiment is one run of a lab. Only the script's own goroutine may call its methods.
type experiment struct {
	narrate.Page
	rig
	options Options

	lifetime context.Context
	ctx      context.Context // Of the present step.
	endStep  context.CancelFunc

	begun, concluded bool
	failure          error
	cleanups         []func() error // Run last to first.
}

// perform gives the script a goroutine that must can end.
func (x *experiment) perform(script func(*experiment)) {
	x.ctx, x.endStep = context.WithTimeout(x.lifetime, patience)
	var running sync.WaitGroup
	running.Go(func() {
		defer x.failOnMissingEvidence()
		script(x)
	})
	running.Wait()
	x.endStep()
}

// failOnMissingEvidence lets a script index what it has put in place without checking each time. A
// learner may delete that between steps, and the lab must then fail and clear away like any other.
func (x *experiment) failOnMissingEvidence() {
	if cause := recover(); cause != nil {
		x.failure = fmt.Errorf("the cluster is not as the lab left it: %v", cause)
	}
}

// must ends the script if there is an error.
func (x *experiment) must(err error) {
	if err != nil {
		x.failure = err
		runtime.Goexit()
	}
}

func (x *experiment) atClose(cleanup func() error) { x.cleanups = append(x.cleanups, cleanup) }

func (x *experiment) clearAway() (err error) {
	for _, cleanup := range slices.Backward(x.cleanups) {
		err = errors.Join(err, cleanup())
	}
	x.cleanups, x.rig = nil, rig{}
	return err
}

func (x *experiment) step(title string) {
	x.listTraffic()
	if x.begun && x.options.BetweenSteps != nil {
		x.must(x.options.BetweenSteps(x.lifetime))
	}
	x.begun = true
	x.endStep()
	x.ctx, x.endStep = context.WithTimeout(x.lifetime, patience)
	x.Step(title)
}

// until waits for something that the script has made certain to happen.
func (x *experiment) until(what string, happened func() bool) {
	for !happened() {
		if !wait.Sleep(x.ctx, pollInterval) {
			x.must(fmt.Errorf("waiting until %s: %w", what, x.ctx.Err()))
		}
	}
}

// check states a finding, if the evidence bears it out.
func (x *experiment) check(holds bool, format string, args ...any) {
	x.require(holds, format, args...)
	x.Say("✓ "+format, args...)
}

// conclude answers the lab's question, if the evidence bears the answer out.
func (x *experiment) conclude(holds bool, format string, args ...any) {
	x.listTraffic()
	x.require(holds, format, args...)
	x.concluded = true
	x.Heading("Answer")
	x.Say(format, args...)
}

func (x *experiment) require(holds bool, format string, args ...any) {
	if !holds {
		x.must(fmt.Errorf("the evidence does not bear this out: "+format, args...))
	}
}

// list joins texts for a sentence or a cell.
func list(texts []string) string {
	if len(texts) == 0 {
		return "none"
	}
	return strings.Join(texts, ", ")
}

// table prints rows of tab-separated cells.
func (x *experiment) table(rows ...string) {
	x.must(x.Show(func(w io.Writer) error {
		_, err := fmt.Fprint(w, "\n  "+strings.Join(rows, "\n  ")+"\n\n")
		return err
	}))
}

// row joins cells for table.
func row(cells ...any) string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	return strings.Join(texts, "\t")
}

// gregor runs a command as a learner would, and prints it with its output.
func (x *experiment) gregor(format string, args ...any) string {
	command := fmt.Sprintf(format, args...)
	output := x.execute(command)
	x.Quote("\n$ gregor " + command + "\n" + output + "\n")
	return output
}

// suggest prints a command whose output is too long to quote, having made sure that it works.
func (x *experiment) suggest(format string, args ...any) {
	command := fmt.Sprintf(format, args...)
	x.require(x.execute(command) != "", "`gregor %s` prints something", command)
	x.Quote("\nSee for yourself: gregor " + command + "\n\n")
}

// execute splits at spaces and fills in variables, which is all that a shell would do to these commands.
func (x *experiment) execute(command string) string {
	words := strings.Fields(command)
	for i, word := range words {
		words[i] = os.Expand(word, func(name string) string { return x.variables[name] })
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(x.ctx, x.cluster.Binary(), words...)
	// Variables meant for some other cluster would change what the command does.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GREGOR_") })
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		x.must(fmt.Errorf("gregor %s: %w: %s", command, err, strings.TrimSpace(complaints.String())))
	}
	return string(output)
}
