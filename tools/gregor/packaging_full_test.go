//go:build interop && full

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// shell runs a script in dir, and returns what it printed.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euc", script, "bash"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestFullArchives(t *testing.T) {
	dist := t.TempDir()
	shell(t, dist, `"$1/.ci/release" v9.9.9 .`, testenv.Root(t))
	testenv.WantPhrases(t, shell(t, dist, "shasum -a 256 -c gregor-v9.9.9-checksums.txt"),
		"linux-amd64.tar.gz: OK", "linux-arm64.tar.gz: OK", "darwin-amd64.tar.gz: OK", "darwin-arm64.tar.gz: OK")

	name := "gregor-v9.9.9-" + runtime.GOOS + "-" + runtime.GOARCH
	testenv.WantPhrases(t, shell(t, dist, `tar -xzf "$1.tar.gz"; "$1/gregor" --version; go version -m "$1/gregor"`, name), "version v9.9.9", "CGO_ENABLED=0")
	checkDemo(t, exec.Command(filepath.Join(dist, name, "gregor"), "demo"))
}

func TestFullFreshCloneInstallsAndImports(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `git clone -q "file://$1" clone; cd clone; GOBIN=$2 go install ./tools/gregor`, testenv.Root(t), dir)
	checkDemo(t, exec.Command(filepath.Join(dir, "gregor"), "demo"))

	testenv.Must(t, os.CopyFS(filepath.Join(dir, "application"), os.DirFS("testdata/application")))
	printed := shell(t, filepath.Join(dir, "application"), `
		go mod init example.com/application
		go mod edit -require github.com/gregor/gregor@v0.0.0 -replace github.com/gregor/gregor=../clone
		go run -mod=mod . "$1"`, testcluster.Start(t, 1, nil).ZooKeeper)
	testenv.WantPhrases(t, printed, "haha-0 at 0: hello")
}
