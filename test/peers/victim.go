package peers

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// A victim is the test binary itself, run again to do one job and to be killed at it.
const victimVariable = "GREGOR_TEST_VICTIM"

// PlayVictim does the job and exits, if this process is a victim. Call it from an init function.
// The context ends when the test has seen enough.
func PlayVictim[Job any](run func(*Job, context.Context) error) {
	text := os.Getenv(victimVariable)
	if text == "" {
		return
	}
	wanted, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // A failure is an end too.
	}()
	var job Job
	err := json.Unmarshal([]byte(text), &job)
	if err == nil {
		err = run(&job, wanted)
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// KillSelf is kill -9 for a victim, at a point of its own choosing.
func KillSelf() {
	if err := syscall.Kill(os.Getpid(), syscall.SIGKILL); err != nil {
		log.Fatal(err)
	}
	select {}
}

// RunVictims keeps so many victims running, each with a new job, until meanwhile returns. It counts those that were killed.
func RunVictims[Job any](t *testing.T, seats uint64, newJob func(*rand.Rand) Job, meanwhile func()) int {
	finished, finish := context.WithCancel(t.Context())
	var kills atomic.Int32
	var running sync.WaitGroup
	stop := func() { finish(); running.Wait() }
	defer stop()
	for seat := range seats {
		running.Go(func() {
			for random := rand.New(rand.NewPCG(1, seat)); finished.Err() == nil && !t.Failed(); {
				if runVictim(t, finished, newJob(random)) {
					kills.Add(1)
				}
			}
		})
	}
	meanwhile()
	stop()
	return int(kills.Load())
}

func runVictim[Job any](t *testing.T, finished context.Context, job Job) (killed bool) {
	text, err := json.Marshal(job)
	cmd := Command(t, os.Args[0])
	cmd.Env = append(os.Environ(), victimVariable+"="+string(text))
	input, pipeErr := cmd.StdinPipe()
	if err = errors.Join(err, pipeErr); err != nil {
		t.Error(err)
		return false
	}
	defer context.AfterFunc(finished, func() { _ = input.Close() })() // It may have been killed meanwhile.
	output, err := cmd.CombinedOutput()
	killed = err != nil && err.Error() == "signal: killed"
	if err != nil && !killed {
		t.Errorf("a victim failed: %v\n%s", err, output)
	}
	return killed
}
