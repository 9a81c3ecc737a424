//go:build interop

package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Ports       []string
	Healthcheck struct{ Test []string }
}

// stage stands in for Docker: each port of each service is a free one on loopback, and each
// service has a directory for its /data.
type stage struct {
	t        *testing.T
	Services map[string]composeService
	addrs    map[string]string // by "service:port"
	dir      string
}

func readCompose(t *testing.T) *stage {
	file := filepath.Join(testenv.Root(t), "docker-compose.yml")
	resolved := peers.Output(t, peers.Command(t, "docker-compose", "-f", file, "--profile", "traffic", "--profile", "tools", "config"))
	s := &stage{t: t, addrs: map[string]string{"zookeeper:2181": peers.StartZooKeeper(t).Addr}, dir: t.TempDir()}
	testenv.Must(t, yaml.Unmarshal([]byte(resolved), s))
	return s
}

func (s *stage) addr(service, port string) string {
	if _, known := s.Services[service]; !known {
		s.t.Fatalf("%s:%s is not the address of any service", service, port)
	}
	if s.addrs[service+":"+port] == "" {
		s.addrs[service+":"+port] = testenv.FreeAddr(s.t)
	}
	return s.addrs[service+":"+port]
}

// published is where a port of the host leads, or "".
func (s *stage) published(hostPort string) string {
	for name, service := range s.Services {
		for _, mapping := range service.Ports {
			if inside, found := strings.CutPrefix(mapping, "127.0.0.1:"+hostPort+":"); found {
				return s.addr(name, strings.TrimSuffix(inside, "/tcp"))
			}
		}
	}
	return ""
}

var hostAndPort = regexp.MustCompile(`[a-z0-9.]+:\d+`)

func (s *stage) translate(service, text string) string {
	text = hostAndPort.ReplaceAllStringFunc(text, func(address string) string {
		host, port, _ := strings.Cut(address, ":")
		if host == "127.0.0.1" && s.published(port) != "" {
			return s.published(port)
		}
		if host == "127.0.0.1" || host == "0.0.0.0" {
			host = service
		}
		return s.addr(host, port)
	})
	return strings.ReplaceAll(text, "/data", filepath.Join(s.dir, service))
}

// command is what `docker compose run service args` would run.
func (s *stage) command(service string, args ...string) *exec.Cmd {
	cmd := peers.Command(s.t, testenv.Binary(s.t))
	cmd.Dir, cmd.Env = s.dir, []string{}
	for _, arg := range args {
		cmd.Args = append(cmd.Args, s.translate(service, arg))
	}
	for name, value := range s.Services[service].Environment {
		cmd.Env = append(cmd.Env, name+"="+s.translate(service, value))
	}
	return cmd
}

func (s *stage) up(service string) (stop func()) {
	_, stop = startServer(s.t, s.command(service, s.Services[service].Command...))
	if check := s.Services[service].Healthcheck.Test; check != nil {
		testenv.Eventually(s.t, service+" to be healthy", func() error { return s.command(service, check[2:]...).Run() })
	}
	return stop
}

func TestInteropComposeFile(t *testing.T) {
	s := readCompose(t)
	for name, service := range s.Services {
		for _, mapping := range service.Ports {
			if !strings.HasPrefix(mapping, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, mapping)
			}
		}
	}
	for _, service := range []string{"broker1", "broker2", "broker3", "console", "producer"} {
		s.up(service)
	}
	stopConsumer := s.up("consumer")
	onHost := operator{t, []string{"--zookeeper", s.published("2181")}}
	onHost.do("zk get /brokers/ids/2", s.published("9093"), s.addr("broker2", "19092"))
	onHost.await("topics --describe --topic haha", "PartitionCount: 3\tReplicationFactor: 3")
	onHost.do("consume --topic haha --from-beginning --max-messages 3")
	onHost.await("zk get /consumers/jd-group/offsets/haha/0", "")
	stopConsumer()

	tools := func(line string) string { return peers.Output(t, s.command("tools", strings.Fields(line)...)) }
	testenv.WantPhrases(t, tools("migrate follow --zookeeper zookeeper:2181 --group jd-group --quiet-period 0s --interval 10ms"), "equal")
	tools("consume --bootstrap-server broker1:19092 --topic haha --group jd-group --max-messages 1")

	testenv.Eventually(t, "the console", func() error {
		response, err := http.Get("http://" + s.published("9000"))
		if err != nil {
			return err
		}
		if err := response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s, %w", response.Status, err)
		}
		return nil
	})
}
