package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/base/security"
)

// scramLogin is the server's side of RFC 5802. The scram library has one, but it refuses
// librdkafka before 2.6.1, which sends its own half of the nonce twice; Kafka lets that pass.
type scramLogin struct {
	accounts  *Accounts
	mechanism security.Mechanism

	// These are set by the client's first message.
	user, header, nonce string
	keys                security.Credential
	// signed is the part of the exchange so far that both proofs cover.
	signed string
}

var (
	saslNames = strings.NewReplacer("=2C", ",", "=3D", "=")
	encode    = base64.StdEncoding.EncodeToString
)

func (l *scramLogin) Step(message []byte) (answer []byte, user string, err error) {
	if l.nonce == "" {
		answer, err = l.challenge(string(message))
		return answer, "", err
	}
	if answer, err = l.verify(string(message)); err != nil {
		return nil, "", err
	}
	return answer, l.user, nil
}

func (l *scramLogin) malformed() error { return fmt.Errorf("its %s message is malformed", l.mechanism) }

// challenge answers "n,[a=<user>],n=<user>,r=<nonce>[,extensions]".
func (l *scramLogin) challenge(message string) (answer []byte, err error) {
	fields := strings.Split(message, ",")
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" { // Kafka has no channel binding.
		return nil, l.malformed()
	}
	name, hasName := strings.CutPrefix(fields[2], "n=")
	clientNonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !hasName || !hasNonce || name == "" || clientNonce == "" {
		return nil, l.malformed()
	}
	if actAs := fields[1]; actAs != "" && actAs != "a="+name {
		return nil, errOtherIdentity
	}
	l.user, l.header = saslNames.Replace(name), fields[0]+","+fields[1]+","
	if l.keys, err = l.accounts.credential(account{l.user, l.mechanism}); err != nil {
		return nil, fmt.Errorf("%s, user %.60q: %w", l.mechanism, l.user, err)
	}
	l.nonce = clientNonce + rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", l.nonce, encode([]byte(l.keys.Salt)), l.keys.Iters)
	l.signed = message[len(l.header):] + "," + challenge + ","
	return []byte(challenge), nil
}

// verify answers "c=<header>,r=<nonce>[,extensions],p=<proof>".
func (l *scramLogin) verify(message string) (answer []byte, err error) {
	unproven, encodedProof, _ := strings.Cut(message, ",p=")
	fields := strings.Split(unproven, ",")
	proof, err := base64.StdEncoding.DecodeString(encodedProof)
	hash := l.mechanism.ScramHash()()
	if err != nil || len(proof) != hash.Size() || len(fields) < 2 || fields[0] != "c="+encode([]byte(l.header)) ||
		!strings.HasPrefix(fields[1], "r=") || !strings.HasSuffix(fields[1], l.nonce) {
		return nil, l.malformed()
	}
	clientKey := l.sign(l.keys.StoredKey, unproven)
	subtle.XORBytes(clientKey, clientKey, proof)
	hash.Write(clientKey)
	if !hmac.Equal(hash.Sum(nil), l.keys.StoredKey) {
		return nil, fmt.Errorf("%s: unknown user %.60q, or wrong password", l.mechanism, l.user)
	}
	return []byte("v=" + encode(l.sign(l.keys.ServerKey, unproven))), nil
}

func (l *scramLogin) sign(key []byte, unproven string) []byte {
	mac := hmac.New(l.mechanism.ScramHash(), key)
	mac.Write([]byte(l.signed + unproven))
	return mac.Sum(nil)
}
