package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"

	"github.com/xdg-go/scram"

	"github.com/gregor/gregor/internal/base/security"
)

// Stored finds a user's SCRAM credential, in the text that Kafka keeps under /config/users.
type Stored func(user string, mechanism security.Mechanism) (credential string, found bool)

type account struct {
	user      string
	mechanism security.Mechanism
}

// Accounts are the users that one listener knows. Add them all before the first login.
type Accounts struct {
	passwords map[string][sha256.Size]byte
	keys      map[account]security.Credential
	stored    Stored
	// secret makes the salts of unknown users look as steady and as random as real ones.
	secret []byte
}

// NewAccounts knows only the SCRAM users that stored finds.
func NewAccounts(stored Stored) *Accounts {
	return &Accounts{
		passwords: map[string][sha256.Size]byte{}, keys: map[account]security.Credential{},
		stored: stored, secret: []byte(rand.Text()),
	}
}

// Add lets a user log in by one mechanism. The password itself is not kept.
func (a *Accounts) Add(mechanism security.Mechanism, user, password string) (err error) {
	if password == "" {
		return fmt.Errorf("user %q has an empty password", user)
	}
	if mechanism == security.Plain {
		a.passwords[user] = sha256.Sum256([]byte(password))
		return nil
	}
	key := account{user, mechanism}
	a.keys[key], err = security.NewCredential(mechanism, password, a.salt(key), security.ScramIterations)
	return err
}

func (a *Accounts) salt(of account) string {
	mac := hmac.New(sha256.New, a.secret)
	mac.Write([]byte(string(of.mechanism) + "\x00" + of.user))
	return security.Salt([sha256.Size]byte(mac.Sum(nil)))
}

func (a *Accounts) hasPassword(user, password string) bool {
	want, known := a.passwords[user]
	got := sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(want[:], got[:]) == 1 && known
}

// credential gives an unknown user keys that no password fits, so that the exchange fails at the
// same step as for a wrong password.
func (a *Accounts) credential(of account) (security.Credential, error) {
	if keys, found := a.keys[of]; found {
		return keys, nil
	}
	if text, found := a.stored(of.user, of.mechanism); found {
		return security.ParseCredential(text)
	}
	size := of.mechanism.ScramHash()().Size()
	decoy := security.Credential{
		KeyFactors: scram.KeyFactors{Salt: a.salt(of), Iters: security.ScramIterations},
		StoredKey:  make([]byte, size), ServerKey: make([]byte, size),
	}
	rand.Read(decoy.StoredKey)
	return decoy, nil
}
