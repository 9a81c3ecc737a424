package admin

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/cluster/clients"
)

var (
	passwordForm = regexp.MustCompile(`^(?:iterations=(\d{1,9}),)?password=(.+)$`)
	storedKeys   = regexp.MustCompile(`(?:salt|stored_key|server_key)=[^,]*,?`)
)

// ClientChange is a change of the quotas of a user or a client id, or of a user's passwords.
type ClientChange struct {
	entity    clients.Entity
	quotas    map[string]float64
	passwords []clients.Password
	remove    []string
}

// ParseClientChange takes quotas as numbers, and passwords by mechanism as [iterations=N,]password=TEXT.
// Its errors never quote a value, which may be a password.
func ParseClientChange(entity clients.Entity, set map[string]string, remove []string) (ClientChange, error) {
	change := ClientChange{entity: entity, quotas: map[string]float64{}, remove: remove}
	for key, given := range set {
		switch {
		case isMechanism(key) && entity == clients.User(entity.User.Text):
			password, err := hashPassword(security.Mechanism(key), given)
			if err != nil {
				return change, err
			}
			change.passwords = append(change.passwords, password)
		case key == clients.ProducerByteRate || key == clients.ConsumerByteRate:
			change.quotas[key], _ = strconv.ParseFloat(given, 64) // What is no number is 0, and refused below.
			if _, err := clients.FormatQuota(key, change.quotas[key]); err != nil {
				return change, err
			}
		default:
			return change, fmt.Errorf("the settings are %s and %s, and for one user, %s and %s",
				clients.ProducerByteRate, clients.ConsumerByteRate, security.ScramSHA256, security.ScramSHA512)
		}
	}
	return change, entity.Validate()
}

func isMechanism(key string) bool { return security.Mechanism(key).ScramHash() != nil }

func hashPassword(mechanism security.Mechanism, given string) (password clients.Password, err error) {
	parts := passwordForm.FindStringSubmatch(given)
	if parts == nil {
		return password, fmt.Errorf("want %s=[password=TEXT] or %[1]s=[iterations=N,password=TEXT]", mechanism)
	}
	var random [32]byte
	rand.Read(random[:])
	password = clients.Password{Mechanism: mechanism, Salt: []byte(security.Salt(random))}
	password.Iterations, err = strconv.Atoi(cmp.Or(parts[1], strconv.Itoa(security.ScramIterations)))
	if err = cmp.Or(err, clients.CheckIterations(password.Iterations)); err != nil {
		return password, err
	}
	newHash := mechanism.ScramHash()
	password.Salted, err = pbkdf2.Key(newHash, parts[2], password.Salt, password.Iterations, newHash().Size())
	return password, err
}

// checkRemovable keeps a slip of the pen from passing for a user who can no longer log in.
func checkRemovable(key string, config map[string]string) error {
	if _, had := config[key]; !had {
		return fmt.Errorf("it has no %s; --describe shows what there is", key)
	}
	return nil
}

func (z viaZooKeeper) ClientConfigs(ctx context.Context) (clients.Configs, error) {
	configs, err := clients.ReadAll(ctx, z.conn.Reader)
	for _, config := range configs {
		for key, value := range config {
			config[key] = storedKeys.ReplaceAllString(value, "")
		}
	}
	return configs, err
}

func (z viaZooKeeper) AlterClient(ctx context.Context, change ClientChange) (err error) {
	set := map[string]string{}
	for key, value := range change.quotas {
		if set[key], err = clients.FormatQuota(key, value); err != nil {
			return err
		}
	}
	for _, password := range change.passwords {
		if set[string(password.Mechanism)], err = password.Credential(); err != nil {
			return err
		}
	}
	return clients.Edit(ctx, z.conn, change.entity, func(config map[string]string) error {
		for _, key := range change.remove {
			if err := checkRemovable(key, config); err != nil {
				return err
			}
			delete(config, key)
		}
		maps.Copy(config, set)
		return nil
	})
}
