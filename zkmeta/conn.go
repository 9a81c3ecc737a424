// Package zkmeta reads and writes the znodes of a Kafka cluster: brokers, topics, partition
// states, settings, and the groups and offsets of pre-0.9 consumers. [Reader] has every read, a
// [Watcher] also tells when to read again, and [Conn.Multi] writes any other znode.
//
// A [Conn] is exactly one ZooKeeper session. It rides out reconnects, and when the session is
// lost it is finished: close it and dial again. So nothing that was asked for under one session
// is ever done under another.
//
// Paths are relative to the chroot. Calls retry through reconnects until their context ends or
// the session is lost. A write that ends in either way may still have been applied.
//
// A read of many znodes returns every good entry together with an error that matches
// [ErrMalformed] and names the bad ones, so that a caller can report those and go on.
//
// Everything is safe for concurrent use.
package zkmeta

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// TopicPartition names one partition of one topic.
type TopicPartition = kafka.TopicPartition

// ID identifies a topic for life, whatever reuses its name. The zero ID means unknown.
type ID = kafka.ID

const (
	defaultSessionTimeout = 18 * time.Second
	defaultConnectTimeout = 8 * time.Second
	// maxReplyBytes is room for a list of some millions of children.
	maxReplyBytes = 256 << 20
)

// Config says how to reach ZooKeeper. Only Connect is required.
type Config struct {
	// Connect is host:port[,host:port][/chroot]. The port defaults to 2181.
	Connect string
	// SessionTimeout is asked of the server, which may choose another. The default is 18 s.
	SessionTimeout time.Duration
	// ConnectTimeout bounds Dial. The default is 8 s.
	ConnectTimeout time.Duration
	// CreateChroot makes a missing chroot, as a broker does. Without it, that is an error.
	CreateChroot bool
	// Digest holds credentials, as user:password.
	Digest string
	// SetACL makes new znodes outside /consumers writable only with these credentials.
	// InitCluster then does the same to those that exist, and to the root. Without SetACL, a cluster
	// that these credentials already protect has its own new znodes protected all the same.
	SetACL bool
	// TLS, if set, secures the connection.
	TLS *tls.Config
	// ReadsPerSecond limits the rate of reads. Zero means no limit.
	ReadsPerSecond int
	// Logger hears of disconnections and waits. With nil, warnings go to stderr.
	Logger logrus.FieldLogger
}

// Conn is one ZooKeeper session.
type Conn struct {
	Reader

	client   *zk.Conn
	chroot   string
	rights   rights
	log      logrus.FieldLogger
	reads    *rate.Limiter
	session  *session
	watches  watches
	finished chan struct{} // closed once every goroutine of the session has ended
}

// Dial opens a session.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	servers, chroot, err := znode.ParseConnect(config.Connect)
	if err != nil {
		return nil, err
	}
	if config.SessionTimeout < 0 || config.ConnectTimeout < 0 {
		return nil, errors.New("the timeouts for ZooKeeper must not be negative")
	}
	rights, err := config.rights()
	if err != nil {
		return nil, err
	}
	c := &Conn{
		chroot:   chroot,
		rights:   rights,
		log:      logging.OrStderr(config.Logger),
		session:  newSession(cmp.Or(config.SessionTimeout, defaultSessionTimeout)),
		finished: make(chan struct{}),
	}
	c.Reader = Reader{conn: c}
	if config.ReadsPerSecond > 0 {
		c.reads = rate.NewLimiter(rate.Limit(config.ReadsPerSecond), 1+config.ReadsPerSecond/10)
	}

	link := &transport{servers: servers, tls: config.TLS, session: c.session}
	client, events, err := zk.Connect(servers, c.SessionTimeout(),
		zk.WithHostProvider(link), zk.WithDialer(link.dial), zk.WithEventCallback(c.onEvent),
		zk.WithLogger(debugLogger{c.log}), zk.WithLogInfo(false),
		zk.WithMaxBufferSize(maxReplyBytes), zk.WithMaxConnBufferSize(znode.PacketLimit))
	if err != nil {
		return nil, fmt.Errorf("connect to ZooKeeper at %s: %w", config.Connect, err)
	}
	c.client = client
	go c.supervise(link, events)

	ctx, cancel := context.WithTimeout(ctx, cmp.Or(config.ConnectTimeout, defaultConnectTimeout))
	defer cancel()
	if err := c.session.awaitConnected(ctx); err != nil {
		cause := link.lastFailure()
		c.Close()
		if cause != nil && !errors.Is(err, context.Canceled) {
			err = cause
		}
		return nil, fmt.Errorf("cannot reach ZooKeeper at %s: %w", config.Connect, err)
	}
	if err := c.enter(ctx, config); err != nil {
		c.Close()
		return nil, fmt.Errorf("ZooKeeper at %s: %w", config.Connect, err)
	}
	return c, nil
}

// enter presents the credentials, and finds or makes the chroot.
func (c *Conn) enter(ctx context.Context, config Config) error {
	if config.Digest != "" {
		_, err := retry(ctx, c, func() (struct{}, error) {
			return struct{}{}, c.client.AddAuth("digest", []byte(config.Digest))
		})
		if err != nil {
			return fmt.Errorf("present the digest credentials: %w", err)
		}
	}
	if err := c.findChroot(ctx, config.CreateChroot); err != nil || config.Digest == "" || config.SetACL {
		return err
	}
	return c.adoptProtection(ctx)
}

// Close ends the session, which removes its ephemeral nodes if ZooKeeper can be reached.
func (c *Conn) Close() {
	c.session.lose(errors.New("it was closed"))
	<-c.finished
}

// supervise runs for the life of the session, and then winds up the client library.
func (c *Conn) supervise(link *transport, events <-chan zk.Event) {
	defer close(c.finished)
	c.keepConfirming()
	c.watches.fireAll()
	c.client.Close()
	link.close()
	for range events { // The library closes the channel as its last goroutine ends.
	}
}

// onEvent runs on the library's goroutines, so it must not block or call the library.
func (c *Conn) onEvent(event zk.Event) {
	if event.Type != zk.EventSession {
		c.watches.fire(c.relative(event.Path), event.Type)
		return
	}
	switch event.State {
	case zk.StateHasSession:
		c.session.setConnected(true)
		c.watches.fireAll() // The library can miss a change while it renews its watches.
	case zk.StateExpired:
		c.log.Warn("The ZooKeeper session has expired")
		c.session.lose(errors.New("it expired"))
	case zk.StateDisconnected:
		if c.session.setConnected(false) && c.session.err() == nil {
			c.log.Warnf("Lost the connection to ZooKeeper at %s; reconnecting", event.Server)
		}
	}
}

type debugLogger struct{ log logrus.FieldLogger }

func (l debugLogger) Printf(format string, args ...any) { l.log.Debugf("ZooKeeper: "+format, args...) }

// Logger is the Config's, or the default.
func (c *Conn) Logger() logrus.FieldLogger { return c.log }
