package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/security"
)

// Login is the server's side of one SASL exchange.
type Login interface {
	// Step answers the client's next message. The user is not empty once the login has succeeded.
	// An error ends the exchange; it is for the log, and never quotes the client's message.
	Step(message []byte) (answer []byte, user string, err error)
}

// Begin starts a login by the named mechanism.
func (p *Policy) Begin(name string) (Login, error) {
	mechanism := security.Mechanism(name)
	if !slices.Contains(p.Mechanisms, mechanism) {
		return nil, fmt.Errorf("it asked for SASL mechanism %.40q, and %v are enabled: %w", name, p.Mechanisms, kerr.UnsupportedSaslMechanism)
	}
	if mechanism == security.Plain {
		return plainLogin{p.Accounts}, nil
	}
	return &scramLogin{accounts: p.Accounts, mechanism: mechanism}, nil
}

var errOtherIdentity = errors.New("it asked to act as another user")

type plainLogin struct{ accounts *Accounts }

func (l plainLogin) Step(message []byte) (answer []byte, user string, err error) {
	parts := strings.Split(string(message), "\x00")
	if len(parts) != 3 {
		return nil, "", errors.New("its PLAIN message is malformed")
	}
	actAs, user, password := parts[0], parts[1], parts[2]
	if !l.accounts.hasPassword(user, password) {
		return nil, "", fmt.Errorf("PLAIN: unknown user %.60q, or wrong password", user)
	}
	if actAs != "" && actAs != user {
		return nil, "", errOtherIdentity
	}
	return []byte{}, user, nil
}
