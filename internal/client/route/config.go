package route

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/zkmeta"
)

// Config says how to reach a cluster. The producer, the consumer and the tools share it.
type Config struct {
	// ZooKeeper is a connect string. It feeds the routes unless Bootstrap is given.
	ZooKeeper               string
	ZooKeeperDigest         string
	ZooKeeperSessionTimeout time.Duration
	// ListenerName picks among the addresses in a broker's znode.
	ListenerName string

	Bootstrap      []string
	MetadataMaxAge time.Duration

	ClientID       string
	ConnectTimeout time.Duration
	RequestTimeout time.Duration
	RetryBackoff   time.Duration
	Security       security.Config
	// Logger may be nil, and warnings then go to stderr.
	Logger logrus.FieldLogger
}

// DefaultConfig lacks only an address.
func DefaultConfig() Config {
	return Config{
		ZooKeeperSessionTimeout: 18 * time.Second,
		MetadataMaxAge:          5 * time.Minute,
		ClientID:                "gregor",
		ConnectTimeout:          wire.DefaultTimeout,
		RequestTimeout:          30 * time.Second,
		RetryBackoff:            100 * time.Millisecond,
		Security:                security.DefaultConfig(),
	}
}

// Settings binds the settings that every client has.
func (c *Config) Settings() settings.Table {
	table := settings.Table{
		settings.String("zookeeper.connect", &c.ZooKeeper, "ZooKeeper, as host:port[,host:port][/chroot]. Leaders are read from it unless bootstrap.servers is set."),
		settings.String("zookeeper.digest", &c.ZooKeeperDigest, "ZooKeeper credentials, as user:password.").AsSecret(),
		settings.Millis("zookeeper.session.timeout.ms", &c.ZooKeeperSessionTimeout, 1, "How long ZooKeeper keeps the session of a silent client."),
		settings.String("listener.name", &c.ListenerName, "Which address in a broker's znode to dial; by default the first that fits security.protocol."),
		settings.List("metadata.broker.list", &c.Bootstrap, "Kafka 0.8's name for bootstrap.servers."),
		settings.List("bootstrap.servers", &c.Bootstrap, "Brokers to ask for Metadata, as host:port."),
		settings.Millis("metadata.max.age.ms", &c.MetadataMaxAge, 1, "How often Metadata is read again when nothing fails."),
		settings.String("client.id", &c.ClientID, "This client's name in brokers' logs. The producer, the consumer and some commands have defaults of their own."),
		settings.Millis("socket.connection.setup.timeout.ms", &c.ConnectTimeout, 1, "How long connecting and logging in may take."),
		settings.Millis("request.timeout.ms", &c.RequestTimeout, 1, "How long a broker may take to answer."),
		settings.Millis("retry.backoff.ms", &c.RetryBackoff, 0, "The pause before a failed request is tried again."),
	}
	return append(table, c.Security.Settings()...)
}

// Log returns the Logger, or the default.
func (c Config) Log() logrus.FieldLogger { return logging.OrStderr(c.Logger) }

// ZooKeeperConfig is for a caller's own session. The Cluster does not share the one that it watches with.
func (c Config) ZooKeeperConfig() zkmeta.Config {
	return zkmeta.Config{
		Connect: c.ZooKeeper, Digest: c.ZooKeeperDigest, Logger: c.Logger,
		SessionTimeout: c.ZooKeeperSessionTimeout, ConnectTimeout: c.ConnectTimeout,
	}
}

// Overdue is how long a broker may be silent before the user is told, well ahead of the request's timeout.
func (c Config) Overdue() time.Duration { return c.RequestTimeout / 4 }

// clientIDs is sarama's rule, and Kafka 0.8's.
var clientIDs = regexp.MustCompile(`^[A-Za-z0-9._-]{1,255}$`)

func (c Config) validate() error {
	switch {
	case c.ZooKeeper == "" && len(c.Bootstrap) == 0:
		return errors.New("no cluster is named: set zookeeper.connect or bootstrap.servers")
	case !clientIDs.MatchString(c.ClientID):
		return fmt.Errorf("client.id=%q: want 1 to 255 ASCII letters, digits, '.', '_' and '-'", c.ClientID)
	case c.ConnectTimeout <= 0 || c.RequestTimeout <= 0 || c.MetadataMaxAge <= 0:
		return errors.New("a timeout is not positive; start from DefaultConfig")
	}
	return nil
}

// ParseBootstrap accepts what Java does, such as PLAINTEXT://host:9092. Each item may be a comma-separated list.
func ParseBootstrap(lists ...string) ([]Broker, error) {
	var brokers []Broker
	for _, addr := range settings.SplitList(strings.Join(lists, ",")) {
		if _, rest, hasScheme := strings.Cut(addr, "://"); hasScheme {
			addr = rest
		}
		_, port, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, fmt.Errorf("bootstrap server %q: want host:port", addr)
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, fmt.Errorf("bootstrap server %q: want host:port, with a port from 1 to 65535", addr)
		}
		brokers = append(brokers, Broker{ID: NoBroker, Addr: addr})
	}
	if len(brokers) == 0 && len(lists) > 0 {
		return nil, fmt.Errorf("bootstrap servers %q: want host:port", lists)
	}
	return brokers, nil
}
