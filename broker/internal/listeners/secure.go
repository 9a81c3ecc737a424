package listeners

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/broker/internal/auth"
	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/base/settings"
)

// serverTLS returns nil for a listener that does not encrypt.
func (l listener) serverTLS() (*tls.Config, error) {
	if !l.protocol.UsesTLS() {
		return nil, nil
	}
	certificate, err := l.guard.Stores.Certificate()
	if err != nil {
		return nil, err
	}
	if certificate == nil {
		return nil, fmt.Errorf("%s needs a key: set ssl.keystore.location", l.protocol)
	}
	config := &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12}
	if err := limitVersions(config, l.guard.TLSVersions); err != nil {
		return nil, err
	}
	switch l.guard.ClientAuth {
	case noCertificate:
		return config, nil
	case optionalCertificate:
		config.ClientAuth = tls.VerifyClientCertIfGiven
	case requiredCertificate:
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	if config.ClientCAs, err = l.guard.Stores.Roots(); err != nil {
		return nil, err
	}
	if config.ClientCAs == nil { // Go would take any public authority's word instead.
		return nil, fmt.Errorf("ssl.client.auth=%s needs certificates to trust: set ssl.truststore.location", l.guard.ClientAuth)
	}
	return config, nil
}

// limitVersions takes an empty list for no limit, as Kafka does.
func limitVersions(config *tls.Config, enabled []string) error {
	switch has12, has13 := slices.Contains(enabled, tls12), slices.Contains(enabled, tls13); {
	case has12 && has13 || len(enabled) == 0:
	case has12:
		config.MaxVersion = tls.VersionTLS12
	case has13:
		config.MinVersion = tls.VersionTLS13
	default:
		return fmt.Errorf("ssl.enabled.protocols=%s needs %s or %s", strings.Join(enabled, ","), tls12, tls13)
	}
	return nil
}

func (l listener) policy(stored auth.Stored) (*auth.Policy, error) {
	if !l.protocol.UsesSASL() {
		return &auth.Policy{Authenticates: l.protocol.UsesTLS() && l.guard.ClientAuth != noCertificate}, nil
	}
	if len(l.guard.Mechanisms) == 0 {
		return nil, errors.New("sasl.enabled.mechanisms is empty")
	}
	policy := &auth.Policy{Authenticates: true, Accounts: auth.NewAccounts(stored)}
	for _, name := range l.guard.Mechanisms {
		mechanism, err := security.ParseMechanism(name)
		if err != nil {
			return nil, fmt.Errorf("sasl.enabled.mechanisms: %q: %w", name, err)
		}
		if err := l.addUsers(policy.Accounts, mechanism); err != nil {
			return nil, fmt.Errorf("%s: %w", l.jaasSource(mechanism), err)
		}
		policy.Mechanisms = append(policy.Mechanisms, mechanism)
	}
	return policy, nil
}

func (l listener) jaas(mechanism security.Mechanism) (security.JAAS, error) {
	text := cmp.Or(*l.guard.jaasOf(mechanism), l.guard.JAAS)
	if text == "" && l.guard.JAASFile != "" {
		sections, err := settings.ReadJAASFile(l.guard.JAASFile)
		if err != nil {
			return nil, err
		}
		modules, hasOwn := sections[strings.ToLower(l.name)+".KafkaServer"]
		if !hasOwn {
			modules = sections["KafkaServer"]
		}
		text = settings.LoginModuleFor(string(mechanism), modules)
	}
	if text == "" {
		return nil, nil
	}
	return security.ParseJAAS(text)
}

// jaasSource names where jaas looks, for an error.
func (l listener) jaasSource(mechanism security.Mechanism) string {
	if *l.guard.jaasOf(mechanism) == "" && l.guard.JAAS == "" && l.guard.JAASFile != "" {
		return "KafkaServer in " + l.guard.JAASFile
	}
	return prefixOf(l.name) + jaasKey(mechanism)
}

// addUsers counts the broker's own user among them, so that brokers can log in to a new cluster.
func (l listener) addUsers(accounts *auth.Accounts, mechanism security.Mechanism) error {
	jaas, err := l.jaas(mechanism)
	if err != nil {
		return err
	}
	users := jaas.Users()
	if own := jaas["username"]; own != "" && users[own] == "" {
		users[own] = jaas["password"]
	}
	if len(users) == 0 && mechanism == security.Plain {
		return errors.New(`PLAIN has no users: add options such as user_alice="password"`)
	}
	for user, password := range users {
		if err := accounts.Add(mechanism, user, password); err != nil {
			return err
		}
	}
	return nil
}

// admitBrokers makes the policy the inter-broker listener's, and loads this broker's own way in.
func (p *Plan) admitBrokers(l listener, encryption *tls.Config, policy *auth.Policy) (*security.Client, error) {
	policy.InterBroker, policy.Brokers = true, slices.Clone(p.superUsers)
	client := security.Config{Protocol: l.protocol, Stores: l.guard.Stores, SkipHostname: p.config.SkipHostname}
	if l.protocol.UsesSASL() {
		if err := p.chooseLogin(l, policy, &client); err != nil {
			return nil, err
		}
		policy.Brokers = append(policy.Brokers, client.Username)
	} else if encryption != nil {
		policy.Brokers = append(policy.Brokers, security.Subject(encryption.Certificates[0].Leaf))
	}
	return client.Load()
}

func (p *Plan) chooseLogin(l listener, policy *auth.Policy, client *security.Config) error {
	name := cmp.Or(p.config.InterBrokerMechanism, string(policy.Mechanisms[0]))
	mechanism, err := security.ParseMechanism(name)
	if err != nil {
		return fmt.Errorf("sasl.mechanism.inter.broker.protocol=%q: %w", name, err)
	}
	if !slices.Contains(policy.Mechanisms, mechanism) {
		return fmt.Errorf("sasl.mechanism.inter.broker.protocol=%s is not in sasl.enabled.mechanisms", mechanism)
	}
	jaas, err := l.jaas(mechanism)
	if err != nil {
		return err
	}
	client.Mechanism, client.Username, client.Password = mechanism, jaas["username"], jaas["password"]
	if client.Username == "" || client.Password == "" {
		return fmt.Errorf("brokers log in to each other here, so %s needs the options username and password, or KAFKA_INTER_BROKER_USER and _PASSWORD", l.jaasSource(mechanism))
	}
	return nil
}
