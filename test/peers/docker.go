package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// Engine is a Docker engine of the test's own. It has its own socket and data, and its own
// namespaces: it reaches no network, publishes ports on a loopback that only Shell sees, and its
// containers end with it.
type Engine struct {
	pid         int
	environment []string
}

// StartEngine runs an engine that holds stand-ins for the images golang:1.26 and zookeeper:3.9.
func StartEngine(t testing.TB) *Engine {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("a Docker engine needs root")
	}
	dir, err := os.MkdirTemp("", "gregor-engine-") // That of t.TempDir is too long for a socket.
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Eventually(t, "the engine's files to go", func() error { return os.RemoveAll(dir) }) })
	testenv.Must(t, os.Mkdir(filepath.Join(dir, "cli-plugins"), 0o700))
	testenv.Must(t, os.Symlink(installed(t, "compose/bin/docker-compose"), filepath.Join(dir, "cli-plugins/docker-compose")))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "daemon.json"), []byte(`{"deprecated-key-path":"`+dir+`/key.json"}`), 0o600))
	path := []string{installed(t, "docker/usr/bin"), installed(t, "docker/usr/sbin"), filepath.Dir(testenv.Binary(t)), "/usr/sbin:/usr/bin:/sbin:/bin"}
	e := &Engine{environment: []string{
		"PATH=" + strings.Join(path, ":"), "HOME=" + dir, "DOCKER_CONFIG=" + dir, "DOCKER_HOST=unix://" + dir + "/docker.sock",
		"DOCKER_BUILDKIT=0", "COMPOSE_BAKE=false", // Debian has no buildx.
	}}

	// The empty /run and /opt keep it from finding, or writing to, what belongs to another engine.
	daemon := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-ec", `
		mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /opt; ip link set lo up
		dockerd --host "$DOCKER_HOST" --config-file ~/daemon.json --data-root ~/data --cgroup-parent gregor-test & wait`)
	daemon.Env = e.environment
	server, err := launch(daemon, filepath.Join(dir, "output"), func() error {
		ping := exec.Command(installed(t, "docker/usr/bin/docker"), "version")
		ping.Env = e.environment
		return ping.Run()
	})
	testenv.Must(t, err)
	e.pid = server.PID()
	testenv.Cleanup(t, server.Kill)
	t.Cleanup(func() { e.removeContainers(t) })

	Output(t, e.Shell(t, `
		docker import -c 'ENV PATH=/usr/local/go/bin:/usr/bin GOPROXY=file:///goproxy GOCACHE=/gocache' "$1" golang:1.26 &
		docker import -c 'ENV PATH=/usr/local/bin:/usr/bin' -c 'VOLUME /data /datalog' -c 'CMD ["zkServer.sh", "start-foreground"]' "$2" zookeeper:3.9
		wait $!`, installed(t, "golang-image/image.tar"), installed(t, "zookeeper-image/image.tar")))
	return e
}

// removeContainers shows their last words if the test has failed.
func (e *Engine) removeContainers(t testing.TB) {
	said := Output(t, e.Shell(t, `for name in $(docker ps -a --format '{{.Names}}'); do
		echo "== $name"; docker logs --tail 15 "$name" 2>&1; docker rm -f "$name" >/dev/null
	done`))
	if t.Failed() {
		t.Log(said)
	}
}

// Shell prepares a script that runs as on the engine's host, with docker and gregor on its path.
func (e *Engine) Shell(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, "nsenter", append([]string{"--net", "--target", strconv.Itoa(e.pid), "bash", "-ec", script, "bash"}, args...)...)
	cmd.Env = e.environment
	return cmd
}

// Mounts gives the flags of `docker run` that put Java 8 at /java and the release's jars in /kafka.
func (r Release) Mounts(t testing.TB) string {
	t.Helper()
	return "-v " + installed(t, "java8") + ":/java:ro -v " + installed(t, string(r)) + ":/kafka:ro"
}
