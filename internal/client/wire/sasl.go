package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/security"
)

// LoginDue reports whether the session is near the end that the broker gave it (KIP-368).
func (c *Conn) LoginDue() bool { return !c.renewAt.IsZero() && time.Now().After(c.renewAt) }

// RenewLogin logs in again if that is due. A broker hangs up on any other request once the session
// has ended, and with acks=0 nobody would hear of the loss. No response may be outstanding.
func (c *Conn) RenewLogin(ctx context.Context) error {
	if !c.LoginDue() {
		return nil
	}
	err := c.logIn(ctx, c.login)
	if err != nil {
		c.Close()
	}
	return err
}

func (c *Conn) logIn(ctx context.Context, login *security.Login) error {
	c.login, c.renewAt = login, time.Time{}
	version, err := c.offerMechanism(ctx, login.Mechanism)
	if err == nil {
		send := c.authenticate
		if version == 0 {
			send = c.authenticateBare
		}
		err = login.Run(func(message []byte) ([]byte, error) { return send(ctx, message) })
	}
	if err == nil || errors.Is(err, ErrConnection) {
		return err
	}
	return refusal(c.addr, fmt.Errorf("log in as %q with %s: %w", login.Username, login.Mechanism, err))
}

// offerMechanism returns the version of the handshake, which decides how the messages travel.
func (c *Conn) offerMechanism(ctx context.Context, mechanism security.Mechanism) (int16, error) {
	version, err := c.versions.Pick(kmsg.SASLHandshake, 0, 1)
	if err != nil {
		return 0, err
	}
	var response kmsg.SASLHandshakeResponse
	if err := c.RoundTrip(ctx, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: string(mechanism)}, &response); err != nil {
		return 0, err
	}
	switch err := kerr.ErrorForCode(response.ErrorCode); {
	case err == nil:
		return version, nil
	case len(response.SupportedMechanisms) == 0:
		return 0, fmt.Errorf("this listener takes no login; check security.protocol: %w", err)
	case slices.Equal(response.SupportedMechanisms, []string{"GSSAPI"}):
		return 0, fmt.Errorf("this listener takes only GSSAPI: %w", security.ErrKerberos)
	default:
		return 0, fmt.Errorf("set sasl.mechanism to %s: %w", strings.Join(response.SupportedMechanisms, " or "), err)
	}
}

func (c *Conn) authenticate(ctx context.Context, message []byte) ([]byte, error) {
	version, err := c.versions.Pick(kmsg.SASLAuthenticate, 0, 1)
	if err != nil {
		return nil, err
	}
	var response kmsg.SASLAuthenticateResponse
	asked := time.Now()
	if err := c.RoundTrip(ctx, &kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: message}, &response); err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, fmt.Errorf("check the user name and password: %w", err)
	}
	if lifetime := min(response.SessionLifetimeMillis, math.MaxInt32); lifetime > 0 {
		c.renewAt = asked.Add(time.Duration(lifetime) * time.Millisecond * 3 / 4)
	}
	return response.SASLAuthBytes, nil
}

// authenticateBare is for brokers before 1.0, which take the messages with no header and refuse by hanging up.
func (c *Conn) authenticateBare(ctx context.Context, message []byte) (reply []byte, err error) {
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)
	err = c.Guard(ctx, func() (err error) {
		if _, err := c.socket.Write(frame); err != nil {
			return err
		}
		reply, err = c.readFrame()
		return err
	})
	if errors.Is(err, errHungUp) {
		return nil, fmt.Errorf("check the user name and password: %w", kerr.SaslAuthenticationFailed)
	}
	return reply, err
}
