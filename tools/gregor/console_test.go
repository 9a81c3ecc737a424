package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// awaitConsole waits until a console's overview has the phrase.
func awaitConsole(t *testing.T, url, password, phrase string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, url+"/api/cluster", nil)
	testenv.Must(t, err)
	request.Close = true
	request.SetBasicAuth("", password)
	testenv.Eventually(t, phrase, func() error {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if !strings.Contains(string(body), phrase) {
			err = errors.New(string(body))
		}
		return errors.Join(err, response.Body.Close())
	})
}

func TestConsoleUnderUpAndAlone(t *testing.T) {
	t.Parallel()
	const urlPattern = `Console +(\S+)`
	up, _ := startServer(t, exec.Command(testenv.Binary(t), "up", "--http", "127.0.0.1:0", "--dir", t.TempDir(), "--brokers", "1", "--port", "0", "--zookeeper-port", "0"))
	awaitConsole(t, awaitMatch(t, up, urlPattern), "", `"running":{"1":true}`)

	args := []string{"console", "--http", "127.0.0.1:0", "--zookeeper", awaitMatch(t, up, `ZooKeeper +(\S+)\n`)}
	for password, flags := range map[string][]string{
		"from the variable": nil,
		"from a file":       {"--password-file", testenv.WriteFile(t, "password", "\ufefffrom a file\r\n")},
	} {
		cmd := exec.Command(testenv.Binary(t), append(args, flags...)...)
		cmd.Env = append(os.Environ(), passwordVariable+"=from the variable")
		server, _ := startServer(t, cmd)
		awaitConsole(t, awaitMatch(t, server, urlPattern), "wrong", "needs its password")
		awaitConsole(t, awaitMatch(t, server, urlPattern), password, "found 1 broker")
	}
}

func TestConsoleIsNotExposedByAccident(t *testing.T) {
	t.Setenv(passwordVariable, "")
	// No socket could take this port, so nothing is opened even if the refusal is missing.
	const exposed = "0.0.0.0:99999"
	alone := []string{"console", "--zookeeper", testenv.FreeAddr(t), "--http", exposed}
	gregor(t, "", alone...).wantFailure(t, exitUsage, "needs a password", "--no-password")
	gregor(t, "", "up", "--dir", t.TempDir(), "--http", exposed).wantFailure(t, exitUsage, "needs a password")
	gregor(t, "", append(alone, "--password-file", testenv.WriteFile(t, "password", "\n"))...).wantFailure(t, exitFailed, "holds no password")
	gregor(t, "", append(alone, "--no-password")...).wantFailure(t, exitFailed, "invalid port")
}
