package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/security"
)

// DefaultTimeout is that of a Dialer without one.
const DefaultTimeout = 8 * time.Second

const defaultMaxResponseBytes = 128 << 20

// Dialer opens connections. The zero value speaks plaintext.
type Dialer struct {
	ClientID string
	Security *security.Client
	// Timeout bounds all of Dial, the login included.
	Timeout          time.Duration
	MaxResponseBytes int32
	// Kafka09 says that the broker is known to be of that release, and is not to be asked for its
	// versions. Asking takes half a second, and the broker logs an exception.
	Kafka09 bool
}

// Dial connects, learns the broker's versions, and logs in.
func (d Dialer) Dial(ctx context.Context, addr string) (*Conn, error) {
	timeout := cmp.Or(d.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()

	conn, err := d.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	switch login := d.Security.Login(); {
	case login != nil:
		err = conn.askVersionsBeforeLogin(ctx)
		if err == nil {
			err = conn.logIn(ctx, login)
		}
	case d.Kafka09:
		conn.versions = kafka09
	default:
		err = conn.askVersions(ctx)
		if errors.Is(err, errHungUp) {
			return d.dialOld(ctx, addr)
		}
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialOld follows a hang-up at ApiVersions, which is how Kafka 0.8 answers it, but also
// what a dying broker does. Only one that answers an old request and then hangs up again is old.
func (d Dialer) dialOld(ctx context.Context, addr string) (*Conn, error) {
	conn, err := d.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Request(ctx, kmsg.NewPtrListOffsetsRequest()); err != nil {
		return nil, fmt.Errorf("%w; if it is up, check security.protocol", err)
	}
	switch err := conn.askVersions(ctx); {
	case err == nil:
		return conn, nil
	case !errors.Is(err, errHungUp):
		conn.Close()
		return nil, err
	}
	if conn, err = d.connect(ctx, addr); err != nil {
		return nil, err
	}
	conn.versions = kafka08
	return conn, nil
}

func (d Dialer) connect(ctx context.Context, addr string) (*Conn, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, refusal(addr, errors.New("want an address of the form host:port"))
	}
	var dialer net.Dialer
	tcp, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, failure(ctx, addr, err)
	}
	conn := &Conn{
		addr: addr, tcp: tcp, socket: tcp,
		formatter:        kmsg.NewRequestFormatter(kmsg.FormatterClientID(d.ClientID)),
		maxResponseBytes: cmp.Or(d.MaxResponseBytes, defaultMaxResponseBytes),
	}
	if config := d.Security.TLS(host); config != nil {
		encrypted := tls.Client(tcp, config)
		if err := conn.Guard(ctx, encrypted.Handshake); errors.Is(err, errHungUp) {
			return nil, fmt.Errorf("%w in the TLS handshake; if it is up, check security.protocol", err)
		} else if err != nil {
			return nil, err
		}
		conn.socket = encrypted
	}
	conn.reader = bufio.NewReader(conn.socket)
	return conn, nil
}

// isTLSRefusal recognises a certificate that either side rejected, and a peer that speaks no TLS.
func isTLSRefusal(err error) bool {
	var untrusted *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var alert *net.OpError
	return errors.As(err, &untrusted) || errors.As(err, &notTLS) ||
		// Java sends "user canceled" on an ordinary close.
		errors.As(err, &alert) && alert.Op == "remote error" && alert.Err.Error() != "tls: user canceled"
}
