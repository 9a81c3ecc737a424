package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Root returns the directory that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	Must(t, err)
	return root
}

var findRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory")
})

// Reference returns a writable copy of a file or directory that real Kafka wrote, such as
// "kafka-2.4.1/logdir".
func Reference(t testing.TB, name string) string {
	t.Helper()
	source := filepath.Join(Root(t), "test", "testenv", "testdata", name)
	target := filepath.Join(t.TempDir(), filepath.Base(name))
	info, err := os.Stat(source)
	Must(t, err)
	if info.IsDir() {
		Must(t, os.CopyFS(target, os.DirFS(source)))
		return target
	}
	content, err := os.ReadFile(source)
	Must(t, err)
	Must(t, os.WriteFile(target, content, 0o600))
	return target
}

// WriteFile saves content in a new temporary directory and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Binary returns the path of the gregor binary, built once for the tests of a package.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildBinary()
	Must(t, err)
	return path
}

var buildBinary = sync.OnceValues(func() (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "gregor-binary-")
	if err != nil {
		return "", err
	}
	AtExit(func() error { return os.RemoveAll(dir) })
	path := filepath.Join(dir, "gregor")
	// Leaving out debug information halves the time to link.
	build := exec.Command("go", "build", "-ldflags=-w", "-o", path, "./tools/gregor")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build gregor: %w\n%s", err, output)
	}
	return path, nil
})
