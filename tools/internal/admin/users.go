package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// EntityUsers is the type of the entities that hold SCRAM credentials.
const EntityUsers = "users"

// The bounds that Kafka puts on SCRAM's iterations. The least is the default.
const (
	leastIterations = security.ScramIterations
	mostIterations  = 16384
)

var (
	passwordForm = regexp.MustCompile(`^(?:iterations=(\d{1,9}),)?password=(.+)$`)
	storedKeys   = regexp.MustCompile(`(?:salt|stored_key|server_key)=[^,]*,?`)
)

// userEntity names a user's znode as Kafka does, which is by Java's URL encoding.
func userEntity(name string) zkmeta.Entity {
	return zkmeta.Entity{Type: EntityUsers, Name: strings.NewReplacer("+", "%20", "~", "%7E").Replace(url.QueryEscape(name))}
}

// UserNames lists the users that have a znode.
func UserNames(ctx context.Context, conn *zkmeta.Conn) ([]string, error) {
	names, err := conn.Children(ctx, znode.UserConfigsPath)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, nil
	}
	for i, escaped := range names {
		if name, err := url.PathUnescape(escaped); err == nil {
			names[i] = name
		}
	}
	return names, err
}

// UserConfig returns a user's settings, less the salts and keys.
func UserConfig(ctx context.Context, conn *zkmeta.Conn, name string) (map[string]string, error) {
	config, err := conn.Config(ctx, userEntity(name))
	for key, value := range config {
		config[key] = storedKeys.ReplaceAllString(value, "")
	}
	return config, err
}

// AlterUser sets passwords, each given by mechanism as [iterations=N,]password=TEXT, and removes others.
func AlterUser(ctx context.Context, conn *zkmeta.Conn, name string, passwords map[string]string, remove []string) error {
	credentials := map[string]string{}
	for mechanism, given := range passwords {
		var err error
		if credentials[mechanism], err = newCredential(security.Mechanism(mechanism), given); err != nil {
			return err
		}
	}
	return conn.UpdateConfig(ctx, userEntity(name), func(config map[string]string) error {
		for _, key := range remove {
			// A slip of the pen must not pass for a user who can no longer log in.
			if _, had := config[key]; !had {
				return fmt.Errorf("user %q has no %s; --describe shows what there is", name, key)
			}
			delete(config, key)
		}
		maps.Copy(config, credentials)
		return nil
	})
}

// newCredential hashes a password into the text that Kafka stores. Its errors never quote the password.
func newCredential(mechanism security.Mechanism, given string) (string, error) {
	if mechanism.ScramHash() == nil {
		return "", fmt.Errorf("a user's settings are %s and %s alone", security.ScramSHA256, security.ScramSHA512)
	}
	parts := passwordForm.FindStringSubmatch(given)
	if parts == nil {
		return "", fmt.Errorf("want %s=[password=TEXT] or %[1]s=[iterations=N,password=TEXT]", mechanism)
	}
	iterations, err := strconv.Atoi(cmp.Or(parts[1], strconv.Itoa(leastIterations)))
	if err != nil || iterations < leastIterations || iterations > mostIterations {
		return "", fmt.Errorf("iterations must be %d to %d", leastIterations, mostIterations)
	}
	var random [32]byte
	rand.Read(random[:])
	credential, err := security.NewCredential(mechanism, parts[2], security.Salt(random), iterations)
	if err != nil {
		return "", err
	}
	return security.FormatCredential(credential), nil
}
