package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/gregor/gregor/internal/security"
)

const (
	// iterations is the least that SCRAM allows, and Kafka's default.
	iterations = 4096
	// saltSize is the length of the salts that Kafka makes.
	saltSize = 25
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
	keys      map[account]scram.StoredCredentials
	stored    Stored
	// secret makes the salts of unknown users look as steady and as random as real ones.
	secret []byte
}

// NewAccounts knows only the SCRAM users that stored finds.
func NewAccounts(stored Stored) *Accounts {
	return &Accounts{
		passwords: map[string][sha256.Size]byte{}, keys: map[account]scram.StoredCredentials{},
		stored: stored, secret: []byte(rand.Text()),
	}
}

// Add lets a user log in by one mechanism. The password itself is not kept.
func (a *Accounts) Add(mechanism security.Mechanism, user, password string) error {
	if password == "" {
		return fmt.Errorf("user %q has an empty password", user)
	}
	if mechanism == security.Plain {
		a.passwords[user] = sha256.Sum256([]byte(password))
		return nil
	}
	// Kafka hashes passwords as they are typed, without the normalisation that SCRAM prescribes.
	client, err := mechanism.ScramHash().NewClientUnprepped(user, password, "")
	if err != nil {
		return fmt.Errorf("user %q: %w", user, err)
	}
	key := account{user, mechanism}
	a.keys[key], err = client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: a.salt(key), Iters: iterations})
	return err
}

func (a *Accounts) salt(of account) string {
	mac := hmac.New(sha256.New, a.secret)
	mac.Write([]byte(string(of.mechanism) + "\x00" + of.user))
	return string(mac.Sum(nil)[:saltSize])
}

func (a *Accounts) hasPassword(user, password string) bool {
	want, known := a.passwords[user]
	got := sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(want[:], got[:]) == 1 && known
}

// credential gives an unknown user keys that no password fits, so that the exchange fails at the
// same step as for a wrong password.
func (a *Accounts) credential(of account) (scram.StoredCredentials, error) {
	if keys, found := a.keys[of]; found {
		return keys, nil
	}
	if text, found := a.stored(of.user, of.mechanism); found {
		return parseCredential(text)
	}
	size := of.mechanism.ScramHash()().Size()
	decoy := scram.StoredCredentials{
		KeyFactors: scram.KeyFactors{Salt: a.salt(of), Iters: iterations},
		StoredKey:  make([]byte, size), ServerKey: make([]byte, size),
	}
	rand.Read(decoy.StoredKey)
	return decoy, nil
}

var errMalformedCredential = errors.New("the stored credential is not of the form salt=,stored_key=,server_key=,iterations=")

func parseCredential(text string) (scram.StoredCredentials, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	salt, saltErr := base64.StdEncoding.DecodeString(fields["salt"])
	storedKey, storedErr := base64.StdEncoding.DecodeString(fields["stored_key"])
	serverKey, serverErr := base64.StdEncoding.DecodeString(fields["server_key"])
	rounds, roundsErr := strconv.Atoi(fields["iterations"])
	if errors.Join(saltErr, storedErr, serverErr, roundsErr) != nil ||
		len(salt) == 0 || len(storedKey) == 0 || len(serverKey) == 0 || rounds < 1 {
		return scram.StoredCredentials{}, errMalformedCredential
	}
	return scram.StoredCredentials{
		KeyFactors: scram.KeyFactors{Salt: string(salt), Iters: rounds},
		StoredKey:  storedKey, ServerKey: serverKey,
	}, nil
}
