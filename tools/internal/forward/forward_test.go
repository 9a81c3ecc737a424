package forward

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestBytesPassBothWaysUntilItIsStopped(t *testing.T) {
	target, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer target.Close()
	route := Route{From: testenv.FreeAddr(t), To: target.Addr().String()}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, []Route{route}, testenv.Logger(t)) }()

	var client net.Conn
	testenv.Eventually(t, "the port", func() (err error) {
		client, err = net.Dial("tcp", route.From)
		return err
	})
	defer client.Close()
	server, err := target.Accept()
	testenv.Must(t, err)
	defer server.Close()
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		_, err := io.WriteString(from, "haha")
		testenv.Must(t, err)
		got, err := io.ReadAll(io.LimitReader(to, 4))
		if err != nil || string(got) != "haha" {
			t.Errorf("got %q, %v", got, err)
		}
	}
	testenv.WantError(t, Run(t.Context(), []Route{route}, testenv.Logger(t)), "address already in use")

	stop()
	testenv.Must(t, <-ended)
	if rest, err := io.ReadAll(client); err != nil || len(rest) > 0 {
		t.Errorf("after the stop: %q, %v", rest, err)
	}
}
