package zkmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka/znode"
)

const plaintext = "PLAINTEXT"

// Listener is one address of a broker.
type Listener struct {
	Name string
	// Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	Protocol string
	Host     string
	Port     int32
}

// Addr gives host:port.
func (l Listener) Addr() string { return net.JoinHostPort(l.Host, znode.Decimal(l.Port)) }

// Broker is a live broker's registration.
type Broker struct {
	ID int32
	// Epoch is the czxid of the registration, so it is larger after each restart.
	Epoch     int64
	Rack      string
	Listeners []Listener
	// Version is that of the znode's format, which Kafka has raised from release to release.
	// Encode writes 2, or if it is 1, what Kafka 0.8 does.
	Version int
}

// Listener finds an address by name, in any case. The empty name gives the one that old clients
// use, or else the first.
func (b Broker) Listener(name string) (Listener, error) {
	if name == "" && len(b.Listeners) > 0 {
		if listener, ok := b.speaking(plaintext); ok {
			return listener, nil
		}
		return b.Listeners[0], nil
	}
	names := make([]string, len(b.Listeners))
	for i, listener := range b.Listeners {
		if strings.EqualFold(listener.Name, name) {
			return listener, nil
		}
		names[i] = listener.Name
	}
	return Listener{}, fmt.Errorf("broker %d has no listener named %q; it has %s", b.ID, name, strings.Join(names, ", "))
}

// speaking finds the listener named after a protocol, or else the first that speaks it.
func (b Broker) speaking(protocol string) (Listener, bool) {
	i := slices.IndexFunc(b.Listeners, func(l Listener) bool { return l.Protocol == protocol && l.Name == protocol })
	if i < 0 {
		i = slices.IndexFunc(b.Listeners, func(l Listener) bool { return l.Protocol == protocol })
	}
	if i < 0 {
		return Listener{}, false
	}
	return b.Listeners[i], true
}

// brokerNode is /brokers/ids/<id>. Kafka 0.9 refuses a version above 2 and an endpoint that is
// not named after its protocol, so listeners of other names go under a key of our own.
type brokerNode struct {
	Version   int               `json:"version"`
	Host      *string           `json:"host"`
	Port      int32             `json:"port"`
	JMXPort   int32             `json:"jmx_port"`
	Timestamp string            `json:"timestamp"`
	Endpoints []string          `json:"endpoints,omitempty"`
	Rack      string            `json:"rack,omitempty"`
	Protocols map[string]string `json:"listener_security_protocol_map,omitempty"`
	Named     *namedListeners   `json:"gregor_listeners,omitempty"`
}

type namedListeners struct {
	Version   int               `json:"version"`
	Endpoints []string          `json:"endpoints"`
	Protocols map[string]string `json:"protocols"`
}

// Encode gives the data of the broker's znode, unless readers would refuse it.
func (b Broker) Encode() ([]byte, error) {
	node := brokerNode{Version: 2, Port: -1, JMXPort: -1, Timestamp: znode.Timestamp(), Rack: b.Rack}
	if listener, ok := b.speaking(plaintext); ok {
		node.Host, node.Port = &listener.Host, listener.Port
	}
	named := &namedListeners{Version: 1, Protocols: map[string]string{}}
	for _, listener := range b.Listeners {
		if chosen, _ := b.speaking(listener.Protocol); chosen == listener {
			node.Endpoints = append(node.Endpoints, listener.Protocol+"://"+listener.Addr())
		}
		named.Endpoints = append(named.Endpoints, listener.Name+"://"+listener.Addr())
		named.Protocols[listener.Name] = listener.Protocol
	}
	if !slices.Equal(named.Endpoints, node.Endpoints) {
		node.Named = named
	}
	if b.Version == 1 {
		node.Version, node.Endpoints = 1, nil
	}
	data := znode.Encode(node)
	if _, err := decodeBroker(znode.Decimal(b.ID), Node{Data: data}); err != nil {
		return nil, fmt.Errorf("broker %d: %w", b.ID, err)
	}
	return data, nil
}

func decodeBroker(name string, from Node) (Broker, error) {
	id, ok := znode.ParseIndex(name)
	if !ok {
		return Broker{}, errors.New("its name is not a broker id")
	}
	node, err := znode.DecodeObject[brokerNode](from.Data)
	if err != nil {
		return Broker{}, err
	}
	endpoints, protocols := node.Endpoints, node.Protocols
	switch {
	case node.Named != nil:
		endpoints, protocols = node.Named.Endpoints, node.Named.Protocols
	case len(endpoints) == 0 && node.Host != nil:
		endpoints = []string{plaintext + "://" + Listener{Host: *node.Host, Port: node.Port}.Addr()}
	}
	if len(endpoints) == 0 {
		return Broker{}, errors.New("it has neither a host nor endpoints")
	}
	broker := Broker{ID: id, Epoch: from.Stat.Czxid, Rack: node.Rack, Version: node.Version}
	for _, endpoint := range endpoints {
		name, address, _ := strings.Cut(endpoint, "://")
		host, portText, err := net.SplitHostPort(address)
		port, _ := strconv.Atoi(portText)
		if err != nil || name == "" || port < 1 || port > 65535 || len(endpoint) > znode.MaxNameBytes {
			return Broker{}, fmt.Errorf("endpoint %.100q is not NAME://host:port", endpoint)
		}
		broker.Listeners = append(broker.Listeners, Listener{name, cmp.Or(protocols[name], name), host, int32(port)})
	}
	if len(broker.Rack) > znode.MaxNameBytes {
		return Broker{}, errors.New("its rack is too long")
	}
	return broker, nil
}

// Brokers lists the live brokers by id. It gives ErrNoNode where no broker has ever registered.
func (r Reader) Brokers(ctx context.Context) ([]Broker, error) {
	names, err := r.Children(ctx, znode.BrokerIDsPath)
	if err != nil {
		return nil, err
	}
	var brokers []Broker
	err = decodeEach(ctx, r, names, under(znode.BrokerIDsPath), func(name string, node Node) error {
		broker, err := decodeBroker(name, node)
		if err == nil {
			brokers = append(brokers, broker)
		}
		return err
	})
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, err
}

// Broker reads one registration, or gives ErrNoNode.
func (r Reader) Broker(ctx context.Context, id int32) (Broker, error) {
	name := znode.Decimal(id)
	return readOne(ctx, r, znode.Child(znode.BrokerIDsPath, name), func(node Node) (Broker, error) { return decodeBroker(name, node) })
}
