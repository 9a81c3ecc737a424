// Package testenv is what tests of every package need: deadlines, ports, logs and leak checks.
package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/goleak"

	"github.com/gregor/gregor/internal/base/loopback"
)

// Patience is how long a test waits for a condition. It is reached only by a failing test.
const Patience = 60 * time.Second

var atExit struct {
	sync.Mutex
	cleanups []func() error
}

// AtExit registers the clean-up of something that the tests of a package share. Main runs it.
func AtExit(cleanup func() error) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.cleanups = append(atExit.cleanups, cleanup)
}

// Main is the body of a TestMain: it runs the tests, cleans up, and fails on leaked goroutines.
func Main(m *testing.M) {
	code := m.Run()
	var err error
	for _, cleanup := range atExit.cleanups {
		err = errors.Join(err, cleanup())
	}
	if code == 0 {
		err = errors.Join(err, goleak.Find(
			// sarama's metrics library starts one ticker per process and has no way to stop it.
			goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"),
		))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Context ends with the test, or after three times Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until check returns nil, and fails the test with its last error otherwise.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Must fails the test at once on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Cleanup runs release when the test ends, and fails the test if it fails.
func Cleanup(t testing.TB, release func() error) {
	t.Helper()
	t.Cleanup(func() {
		t.Helper()
		if err := release(); err != nil {
			t.Errorf("clean up: %v", err)
		}
	})
}

// FreeAddr reserves a loopback address for the length of the test.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, release, err := loopback.FreeAddr()
	Must(t, err)
	Cleanup(t, release)
	return addr
}

// Proxy is a link that a test can cut, stall and heal.
type Proxy = loopback.Proxy

// NewProxy forwards to target for the length of the test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	proxy, err := loopback.NewProxy(target)
	Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// Logger keeps what is logged, and shows the end of it if the test fails.
func Logger(t testing.TB) *logrus.Logger {
	const shownBytes = 24 << 10
	var kept Buffer
	logger := logrus.New()
	logger.SetOutput(&kept)
	logger.SetFormatter(&logrus.TextFormatter{TimestampFormat: "15:04:05.000"})
	t.Cleanup(func() {
		if text := kept.String(); t.Failed() && text != "" {
			t.Logf("log:\n%s", text[max(0, len(text)-shownBytes):])
		}
	})
	return logger
}

// Buffer collects output that a test reads while it is still being written.
type Buffer struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.String()
}
