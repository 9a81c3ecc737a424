package security

import (
	"errors"
	"fmt"
	"strings"

	"github.com/xdg-go/scram"
)

// Mechanism is a way to log in.
type Mechanism string

// The values of sasl.mechanism.
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

const mechanismChoices = "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"

// ErrKerberos refuses any setting that asks for Kerberos.
var ErrKerberos = errors.New("there is no support for Kerberos (GSSAPI); use " + mechanismChoices)

// ParseMechanism reads a mechanism's name, in any case.
func ParseMechanism(name string) (Mechanism, error) {
	switch mechanism := Mechanism(strings.ToUpper(name)); mechanism {
	case Plain, ScramSHA256, ScramSHA512:
		return mechanism, nil
	case "GSSAPI":
		return "", ErrKerberos
	}
	return "", errors.New("want " + mechanismChoices)
}

// ScramHash returns a SCRAM mechanism's hash, and nil for PLAIN.
func (m Mechanism) ScramHash() scram.HashGeneratorFcn {
	switch m {
	case ScramSHA256:
		return scram.SHA256
	case ScramSHA512:
		return scram.SHA512
	}
	return nil
}

// scramClient hashes a password as it is typed, like Kafka, without the normalisation that SCRAM prescribes.
func (m Mechanism) scramClient(username, password string) (*scram.Client, error) {
	return m.ScramHash().NewClientUnprepped(username, password, "")
}

// Login proves who a client is. It is safe for concurrent use.
type Login struct {
	Mechanism Mechanism
	Username  string

	plain []byte
	scram *scram.Client // Keeps the derived keys, which are slow to compute, between connections.
}

func newLogin(mechanism Mechanism, username, password string) (*Login, error) {
	login := &Login{Mechanism: mechanism, Username: username}
	if mechanism == Plain {
		login.plain = []byte("\x00" + username + "\x00" + password)
		return login, nil
	}
	client, err := mechanism.scramClient(username, password)
	if err != nil {
		return nil, fmt.Errorf("prepare %s: %w", mechanism, err)
	}
	login.scram = client
	return login, nil
}

// ErrServerProof means that the broker broke the SCRAM exchange or does not know the password.
var ErrServerProof = errors.New("the broker's SCRAM reply is not valid")

// Run logs in. The exchange function sends one message to the broker and returns its reply.
func (l *Login) Run(exchange func(message []byte) ([]byte, error)) error {
	if l.scram == nil {
		_, err := exchange(l.plain)
		return err
	}
	conversation := l.scram.NewConversation()
	var reply []byte
	for {
		message, err := conversation.Step(string(reply))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrServerProof, err)
		}
		if conversation.Done() {
			return nil
		}
		if reply, err = exchange([]byte(message)); err != nil {
			return err
		}
	}
}
