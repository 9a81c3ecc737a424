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
	"time"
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
func (l Listener) Addr() string { return net.JoinHostPort(l.Host, decimal(l.Port)) }

// Broker is a live broker's registration.
type Broker struct {
	ID int32
	// Epoch is the czxid of the registration, so it is larger after each restart.
	Epoch     int64
	Rack      string
	Listeners []Listener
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
	Endpoints []string          `json:"endpoints"`
	Rack      string            `json:"rack,omitempty"`
	Protocols map[string]string `json:"listener_security_protocol_map,omitempty"`
	Named     *namedListeners   `json:"gregor_listeners,omitempty"`
}

type namedListeners struct {
	Version   int               `json:"version"`
	Endpoints []string          `json:"endpoints"`
	Protocols map[string]string `json:"protocols"`
}

func encodeBroker(broker Broker) []byte {
	node := brokerNode{Version: 2, Port: -1, JMXPort: -1, Timestamp: timestamp(), Rack: broker.Rack}
	if listener, ok := broker.speaking(plaintext); ok {
		node.Host, node.Port = &listener.Host, listener.Port
	}
	named := &namedListeners{Version: 1, Protocols: map[string]string{}}
	for _, listener := range broker.Listeners {
		if chosen, _ := broker.speaking(listener.Protocol); chosen == listener {
			node.Endpoints = append(node.Endpoints, listener.Protocol+"://"+listener.Addr())
		}
		named.Endpoints = append(named.Endpoints, listener.Name+"://"+listener.Addr())
		named.Protocols[listener.Name] = listener.Protocol
	}
	if !slices.Equal(named.Endpoints, node.Endpoints) {
		node.Named = named
	}
	return encode(node)
}

func decodeBroker(name string, from Node) (Broker, error) {
	id, ok := parseIndex(name)
	if !ok {
		return Broker{}, errors.New("its name is not a broker id")
	}
	node, err := decodeObject[brokerNode](from.Data)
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
	broker := Broker{ID: id, Epoch: from.Stat.Czxid, Rack: node.Rack}
	for _, endpoint := range endpoints {
		name, address, _ := strings.Cut(endpoint, "://")
		host, portText, err := net.SplitHostPort(address)
		port, _ := strconv.Atoi(portText)
		if err != nil || name == "" || port < 1 || port > 65535 || len(endpoint) > maxNameBytes {
			return Broker{}, fmt.Errorf("endpoint %.100q is not NAME://host:port", endpoint)
		}
		broker.Listeners = append(broker.Listeners, Listener{name, cmp.Or(protocols[name], name), host, int32(port)})
	}
	if len(broker.Rack) > maxNameBytes {
		return Broker{}, errors.New("its rack is too long")
	}
	return broker, nil
}

// Brokers lists the live brokers by id. It gives ErrNoNode where no broker has ever registered.
func (r Reader) Brokers(ctx context.Context) ([]Broker, error) {
	names, err := r.Children(ctx, brokerIDsPath)
	if err != nil {
		return nil, err
	}
	var brokers []Broker
	err = decodeEach(ctx, r, names, under(brokerIDsPath), func(name string, node Node) error {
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
	name := decimal(id)
	return readOne(ctx, r, child(brokerIDsPath, name), func(node Node) (Broker, error) { return decodeBroker(name, node) })
}

// RegisterBroker announces a broker for as long as the session lasts, and returns its epoch.
// It waits for the node of a predecessor that crashed to expire. A node that outlives the
// session timeout belongs to another broker with the same id: that is ErrNodeExists.
func (c *Conn) RegisterBroker(ctx context.Context, broker Broker) (epoch int64, err error) {
	path, data := child(brokerIDsPath, decimal(broker.ID)), encodeBroker(broker)
	if _, err := decodeBroker(decimal(broker.ID), Node{Data: data}); err != nil {
		return 0, fmt.Errorf("register broker %d: %w", broker.ID, err)
	}
	watcher := c.Watch()
	defer watcher.Close()
	for {
		node, err := c.hold(ctx, path, data)
		if !errors.Is(err, ErrNodeExists) {
			return node.Stat.Czxid, err
		}
		if _, err := watcher.Stat(ctx, path); errors.Is(err, ErrNoNode) {
			continue
		} else if err != nil {
			return 0, err
		}
		// The server rounds expiry up to its tick. A reconnect starts the wait anew, because a
		// restarted server gives every session a new timeout.
		patience := c.SessionTimeout()*3/2 + 2*time.Second
		c.log.Infof("Waiting up to %v for the earlier registration of broker %d to expire", patience, broker.ID)
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return 0, fmt.Errorf("wait for the earlier %s to expire: %w", path, ctx.Err())
		case <-time.After(patience):
			if stat, err := c.Stat(ctx, path); err == nil && stat.Czxid == node.Stat.Czxid {
				return 0, fmt.Errorf("broker id %d is in use by a running broker, so give each its own: %s holds %s: %w",
					broker.ID, path, node.Data, ErrNodeExists)
			}
		}
	}
}
