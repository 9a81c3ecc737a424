package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/xdg-go/scram"

	"github.com/gregor/gregor/internal/security"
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
	login := &scramLogin{mechanism: mechanism}
	server, err := mechanism.ScramHash().NewServer(func(escaped string) (scram.StoredCredentials, error) {
		login.user = saslNames.Replace(escaped)
		return p.Accounts.credential(account{login.user, mechanism})
	})
	if err != nil {
		return nil, err
	}
	login.conversation = server.NewConversation()
	return login, nil
}

var (
	errOtherIdentity = errors.New("it asked to act as another user")
	saslNames        = strings.NewReplacer("=2C", ",", "=3D", "=")
)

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

type scramLogin struct {
	mechanism    security.Mechanism
	conversation *scram.ServerConversation
	user         string
}

func (l *scramLogin) Step(message []byte) (answer []byte, user string, err error) {
	text, err := l.conversation.Step(string(message))
	switch {
	case errors.Is(err, errMalformedCredential):
		return nil, "", fmt.Errorf("%s, user %.60q: %w", l.mechanism, l.user, errMalformedCredential)
	case err != nil && l.user == "":
		return nil, "", fmt.Errorf("its %s message is malformed", l.mechanism)
	case err != nil || l.conversation.Done() && !l.conversation.Valid():
		return nil, "", fmt.Errorf("%s: unknown user %.60q, or wrong password", l.mechanism, l.user)
	case !l.conversation.Done():
		return []byte(text), "", nil
	}
	if actAs := saslNames.Replace(l.conversation.AuthzID()); actAs != "" && actAs != l.user {
		return nil, "", errOtherIdentity
	}
	return []byte(text), l.user, nil
}
