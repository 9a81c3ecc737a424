package security

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"
)

// ScramIterations is the least that SCRAM allows, and Kafka's default.
const ScramIterations = 4096

// Credential is what a broker keeps of a SCRAM password.
type Credential = scram.StoredCredentials

// Salt spells 32 random bytes as Kafka spells a salt: 130 bits in base 36. A client is shown the
// salt before it has proved anything, so one of another shape would tell it which users exist.
func Salt(random [32]byte) string {
	number := new(big.Int).SetBytes(random[:])
	return number.Rsh(number, 256-130).Text(36)
}

// NewCredential hashes a password for a SCRAM mechanism.
func NewCredential(mechanism Mechanism, password, salt string, iterations int) (Credential, error) {
	client, err := mechanism.scramClient("", password)
	if err != nil {
		return Credential{}, err
	}
	return client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: salt, Iters: iterations})
}

// FormatCredential gives the text that Kafka keeps under /config/users.
func FormatCredential(c Credential) string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=%d", encode([]byte(c.Salt)), encode(c.StoredKey), encode(c.ServerKey), c.Iters)
}

// ErrMalformedCredential never quotes the text.
var ErrMalformedCredential = errors.New("the stored credential is not of the form salt=,stored_key=,server_key=,iterations=")

// ParseCredential undoes FormatCredential.
func ParseCredential(text string) (Credential, error) {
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
		return Credential{}, ErrMalformedCredential
	}
	return Credential{
		KeyFactors: scram.KeyFactors{Salt: string(salt), Iters: rounds},
		StoredKey:  storedKey, ServerKey: serverKey,
	}, nil
}
