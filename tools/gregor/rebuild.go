package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/rebuild"
	"github.com/gregor/gregor/zkmeta"
)

func rebuildCommand() *cli.Command {
	return &cli.Command{
		Name:        "rebuild-zookeeper",
		Category:    categoryManage,
		Usage:       "write lost znodes anew from the brokers' log directories",
		ArgsUsage:   "LOG-DIR...",
		Description: "Stop every broker, and give all their log.dirs. Topic settings and offsets in ZooKeeper do not come back.",
		Flags: []cli.Flag{
			zookeeperFlag(), commandConfigFlag(),
			&cli.BoolFlag{Name: "execute", Usage: "write the znodes; without it, only show what was found"},
		},
		Action: runRebuild,
	}
}

func runRebuild(c *cli.Context) error {
	if !c.Args().Present() {
		return usagef(c, "give the log directories of every broker")
	}
	if c.Bool("execute") && !c.IsSet("zookeeper") {
		return usagef(c, "--execute needs --zookeeper")
	}
	cluster, err := rebuild.Scan(c.Args().Slice())
	if err != nil {
		return err
	}
	fmt.Fprintf(c.App.Writer, "Cluster %s, brokers %s\n", cluster.ID, joinIDs(cluster.Brokers))
	for _, topic := range cluster.Topics {
		fmt.Fprintf(c.App.Writer, "Topic: %s\tPartitionCount: %d\tReplicationFactor: %d\n", topic.Name, len(topic.Replicas), len(topic.Replicas[0]))
	}
	if cluster.Held {
		fmt.Fprintln(c.App.Writer, "The logs were kept in an old release's formats. The cluster will keep those of Kafka 0.8.2, until `gregor formats --raise`.")
	}
	if !c.Bool("execute") {
		fmt.Fprintln(c.App.Writer, "Nothing was written. If no broker, topic or partition is missing, add --execute.")
		return nil
	}
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	zooKeeper := config.ZooKeeperConfig()
	zooKeeper.CreateChroot = true
	conn, err := zkmeta.Dial(c.Context, zooKeeper)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := rebuild.Write(c.Context, conn, cluster); err != nil {
		return err
	}
	fmt.Fprintln(c.App.Writer, "Written. Start all the brokers. Topics keep their records for ever until you set their settings again.")
	return nil
}
