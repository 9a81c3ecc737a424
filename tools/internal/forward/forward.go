// Package forward passes the connections of loopback ports on to other hosts. A pre-0.9 client knows
// one address for each broker; this makes the host's addresses true inside a container as well.
package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
)

const (
	mostConnections = 4096
	dialTimeout     = 5 * time.Second
)

// Route leads from a loopback address to a target.
type Route struct{ From, To string }

// ParseRoute reads PORT=HOST:PORT.
func ParseRoute(text string) (Route, error) {
	port, target, _ := strings.Cut(text, "=")
	_, portErr := strconv.ParseUint(port, 10, 16)
	if _, _, err := net.SplitHostPort(target); err != nil || portErr != nil {
		return Route{}, fmt.Errorf("%q is not of the form PORT=HOST:PORT", text)
	}
	return Route{From: net.JoinHostPort("127.0.0.1", port), To: target}, nil
}

// Run forwards until ctx ends, which is no error.
func Run(ctx context.Context, routes []Route, log logrus.FieldLogger) error {
	serving, ctx := errgroup.WithContext(ctx)
	for _, route := range routes {
		serving.Go(func() error { return route.serve(ctx, log) })
	}
	return serving.Wait()
}

func (r Route) serve(ctx context.Context, log logrus.FieldLogger) error {
	listener, err := net.Listen("tcp", r.From)
	if err != nil {
		return err
	}
	listener = netutil.LimitListener(listener, mostConnections)
	var passing sync.WaitGroup
	defer passing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	log.Infof("forwarding %s to %s", r.From, r.To)
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		passing.Go(func() {
			if err := r.pass(ctx, client); err != nil && ctx.Err() == nil {
				log.WithError(err).Warnf("cannot forward to %s", r.To)
			}
		})
	}
}

// pass copies both ways until either side ends. Kafka's clients never close one direction alone.
func (r Route) pass(ctx context.Context, client net.Conn) error {
	defer client.Close()
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", r.To)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		client.Close()
		server.Close()
	})
	var copying sync.WaitGroup
	for to, from := range map[net.Conn]net.Conn{server: client, client: server} {
		copying.Go(func() {
			defer hangUp()
			_, _ = io.Copy(to, from) // Both sides learn of a failure as a hang-up.
		})
	}
	copying.Wait()
	hangUp()
	return nil
}
