package clients

import (
	"crypto/hmac"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/xdg-go/scram"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/kafka"
)

// Mechanisms has SCRAM's mechanisms by their numbers in requests. Their names are the keys of a user's settings.
var Mechanisms = map[int8]security.Mechanism{1: security.ScramSHA256, 2: security.ScramSHA512}

// CheckIterations applies Kafka's bounds.
func CheckIterations(iterations int) error {
	const most = 16384
	if iterations < security.ScramIterations || iterations > most {
		return kafka.Refuse(kerr.UnacceptableCredential, "iterations must be %d to %d", security.ScramIterations, most)
	}
	return nil
}

// Password is a SCRAM password that has been salted and hashed, so that it need not be sent (KIP-554).
type Password struct {
	Mechanism    security.Mechanism
	Iterations   int
	Salt, Salted []byte
}

// Credential derives the keys of RFC 5802, and gives the text to store.
func (p Password) Credential() (string, error) {
	if err := CheckIterations(p.Iterations); err != nil {
		return "", err
	}
	newHash := p.Mechanism.ScramHash()
	if len(p.Salt) == 0 || len(p.Salted) == 0 {
		return "", kafka.Refuse(kerr.UnacceptableCredential, "the salt or the salted password is empty")
	}
	key := func(purpose string) []byte {
		mac := hmac.New(newHash, p.Salted)
		mac.Write([]byte(purpose))
		return mac.Sum(nil)
	}
	stored := newHash()
	stored.Write(key("Client Key"))
	return security.FormatCredential(security.Credential{
		KeyFactors: scram.KeyFactors{Salt: string(p.Salt), Iters: p.Iterations},
		StoredKey:  stored.Sum(nil), ServerKey: key("Server Key"),
	}), nil
}
