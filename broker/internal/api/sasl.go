package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// saslHandshake picks the mechanism. After version 0 the SASL messages follow as bare frames;
// after version 1, inside SaslAuthenticate.
func (h *Handler) saslHandshake(c *call, req *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	response := kmsg.NewPtrSASLHandshakeResponse()
	for _, mechanism := range c.policy.Mechanisms {
		response.SupportedMechanisms = append(response.SupportedMechanisms, string(mechanism))
	}
	if c.loggedIn || c.login != nil {
		c.hangUp = fmt.Errorf("it began a login that listener %s did not expect: %w", c.listener, kerr.IllegalSaslState)
	} else {
		c.login, c.hangUp = c.policy.Begin(req.Mechanism)
		c.bareTokens = c.version == 0
	}
	response.ErrorCode = h.code(c.hangUp)
	return response
}

func (h *Handler) saslAuthenticate(c *call, req *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	response := kmsg.NewPtrSASLAuthenticateResponse()
	if c.login == nil {
		c.hangUp = fmt.Errorf("SaslAuthenticate came without a SaslHandshake: %w", kerr.IllegalSaslState)
		response.ErrorCode, response.ErrorMessage = h.code(c.hangUp), message(c.hangUp)
		return response
	}
	if response.SASLAuthBytes, c.hangUp = c.stepLogin(req.SASLAuthBytes); c.hangUp != nil {
		// The cause is for the log alone.
		response.ErrorCode = h.code(kerr.SaslAuthenticationFailed)
		response.ErrorMessage = new("Authentication failed: invalid user name or password")
	}
	return response
}

// bareToken serves a SASL message that follows version 0 of the handshake, whose only way to
// refuse is to hang up.
func (c *call) bareToken(token []byte) error {
	answer, err := c.stepLogin(token)
	if err != nil {
		return err
	}
	reply := c.conn.NewReply()
	reply.Bytes = append(reply.Bytes, answer...)
	reply.Send()
	return nil
}

func (c *call) stepLogin(token []byte) ([]byte, error) {
	answer, user, err := c.login.Step(token)
	if err != nil {
		return nil, fmt.Errorf("login failed: %w", err)
	}
	if user != "" {
		c.identify(user)
	}
	return answer, nil
}
