package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/broker/internal/api"
	"github.com/gregor/gregor/broker/internal/authorizer"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/listeners"
	"github.com/gregor/gregor/broker/internal/metrics"
	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// Config is a broker's settings, checked. NewConfig and LoadConfig make one.
type Config struct {
	id, maxReservedID int32
	generateID        bool
	rack              string
	zooKeeper         zkmeta.Config
	quorum            quorumConfig
	initialTopics     initialTopics

	listeners     listeners.Config
	authorizer    authorizer.Config
	limits        network.Limits
	api           api.Config
	logs          commitlog.Config
	topicDefaults topicconfig.Config
	replica       replica.Config
	controller    controller.Config
	groups        coordinator.Config
	transactions  coordinator.TransactionConfig
	metrics       metrics.Config

	// deletionChosen is set if delete.topic.enable was given.
	deletionChosen bool

	// disk is nil for the machine's own. Tests put one in its place that can lose power.
	disk disk.Disk

	plan     *listeners.Plan
	warnings []string
}

func defaultConfig() *Config {
	return &Config{
		id: -1, maxReservedID: 1000, generateID: true, quorum: defaultQuorumConfig(),
		zooKeeper: zkmeta.Config{SessionTimeout: 18 * time.Second},
		listeners: listeners.DefaultConfig(), limits: network.DefaultLimits(), api: api.DefaultConfig(),
		logs: commitlog.DefaultConfig(), topicDefaults: topicconfig.Default(), replica: replica.DefaultConfig(),
		controller: controller.DefaultConfig(), groups: coordinator.DefaultConfig(), transactions: coordinator.DefaultTransactionConfig(),
	}
}

func (c *Config) table() settings.Table {
	own := settings.Table{
		settings.Int("broker.id", &c.id, -1, math.MaxInt32, "This broker's id. -1 takes the one in its log directories, or else a new one."),
		settings.Bool("broker.id.generation.enable", &c.generateID, "Whether a broker without an id is given one."),
		settings.Int("reserved.broker.max.id", &c.maxReservedID, 0, math.MaxInt32/2, "Generated ids start above this."),
		settings.String("broker.rack", &c.rack, "The broker's rack. A new partition's replicas are spread over racks."),
		settings.String("zookeeper.connect", &c.zooKeeper.Connect, "ZooKeeper, as host:port[,host:port][/chroot]."),
		settings.Millis("zookeeper.session.timeout.ms", &c.zooKeeper.SessionTimeout, 1, "How long a silent broker stays registered, and so keeps its partitions."),
		settings.Millis("zookeeper.connection.timeout.ms", &c.zooKeeper.ConnectTimeout, 1, "How long a starting broker waits for ZooKeeper. Unset: until it is up.").ZeroIsUnset(),
		settings.String("zookeeper.digest", &c.zooKeeper.Digest, "ZooKeeper credentials, as user:password.").AsSecret(),
		settings.Bool("zookeeper.set.acl", &c.zooKeeper.SetACL, "Whether the cluster's znodes, but for /consumers, can be written only with zookeeper.digest."),
		c.initialTopics.setting(),
	}
	return slices.Concat(own, c.quorum.table(), c.listeners.Settings(), c.authorizer.Settings(), c.limits.Settings(), c.api.Settings(), c.logs.Settings(),
		c.topicDefaults.BrokerSettings(), c.topicDefaults.ProtocolSettings(), c.replica.Settings(), c.controller.Settings(),
		c.groups.Settings(), c.transactions.Settings(), c.metrics.Settings())
}

// NewConfig lays settings, under Kafka's names, over the defaults. A bad value is an error; an
// unknown key is a warning in the broker's log.
func NewConfig(values map[string]string) (*Config, error) {
	c := defaultConfig()
	if err := refuseUnenforced(values); err != nil {
		return nil, err
	}
	unknown, err := c.table().Apply(values)
	if err != nil {
		return nil, err
	}
	if c.plan, err = c.listeners.Resolve(values); err != nil {
		return nil, err
	}
	if err := c.resolveQuorum(values); err != nil {
		return nil, err
	}
	for _, key := range unknown {
		if !slices.Contains(c.plan.Used, key.Name) && !meansNothingHere(key.Name) {
			c.warnings = append(c.warnings, key.String())
		}
	}
	c.warnings = slices.Concat(c.warnings, topicconfig.Ignored(values), ignoredValues(values))
	_, c.deletionChosen = values["delete.topic.enable"]
	if err := c.applyEra(values); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.validate(), c.validateAuthorizer(values)); err != nil {
		return nil, err
	}
	return c, nil
}

// LoadConfig reads a server.properties file, unless its name is empty. KAFKA_* variables of the
// environment, given as by os.Environ, win over the file, and overrides win over both.
func LoadConfig(file string, environment []string, overrides map[string]string) (*Config, error) {
	values := map[string]string{}
	if file != "" {
		var err error
		if values, err = settings.ReadFile(file); err != nil {
			return nil, err
		}
	}
	maps.Copy(values, fromEnvironment(environment))
	maps.Copy(values, overrides)
	warnings, err := completeInImage(values, environment)
	if err != nil {
		return nil, err
	}
	listenWhereAdvertised(values, environment)
	config, err := NewConfig(values)
	if err != nil {
		return nil, err
	}
	config.warnings = append(config.warnings, warnings...)
	return config, nil
}

// Warnings lists what is doubtful in the settings, such as unknown keys. A starting broker logs them.
func (c *Config) Warnings() []string { return slices.Clone(c.warnings) }

func (c *Config) applyEra(values map[string]string) error {
	era := c.api.Era
	old := era == api.Era08
	c.replica.TruncateToHighWatermark = old
	c.topicDefaults.AsKafka08, c.controller.AsKafka08, c.groups.AsKafka08 = old, old, old
	if warning := era.Warning(); warning != "" {
		c.warnings = append(c.warnings, warning)
	}
	defaults := era.Defaults()
	for name := range values {
		delete(defaults, name)
	}
	_, err := c.table().Apply(defaults)
	return err
}

func (c *Config) validate() error {
	switch {
	case c.zooKeeper.Connect == "":
		return errors.New("zookeeper.connect is not set: give ZooKeeper's host:port, or that of a `gregor keeper`")
	case c.zooKeeper.SetACL && c.zooKeeper.Digest == "":
		return errors.New("zookeeper.set.acl needs credentials: set zookeeper.digest to user:password")
	case c.plan.Secured() && !c.api.Era.HasSecurity():
		return fmt.Errorf("gregor.era=%s has no TLS or SASL: use PLAINTEXT listeners", c.api.Era)
	case len(c.logs.Dirs) == 0 && (c.quorum.isBroker() || c.quorum.dir == ""):
		return errors.New("log.dirs is not set: name a directory that outlasts a reboot, such as log.dirs=/var/lib/gregor. " +
			"Logs that Kafka's default left in /tmp/kafka-logs can be moved there")
	}
	return c.groups.Validate()
}

// Setting describes one of a broker's settings.
type Setting struct {
	Name, Default string
	// Accepts describes the valid values, and Doc what they do.
	Accepts, Doc string
}

// Settings lists what a Config can hold.
func Settings() []Setting {
	var described []Setting
	for _, s := range defaultConfig().table() {
		described = append(described, Setting{Name: s.Name, Default: s.Get(), Accepts: s.Accepts, Doc: s.Doc})
	}
	return described
}
