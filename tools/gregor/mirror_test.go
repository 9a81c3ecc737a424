package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/tools/internal/admin"
)

// secured starts a cluster that takes clients only over TLS and with one user's login, and gives the file that they need.
func secured(t *testing.T, mechanism, module, user string) (cluster *testcluster.Cluster, addr, login string) {
	authority, inner := testcert.NewAuthority(t), testenv.FreeAddr(t)
	server := authority.Issue(t, "127.0.0.1")
	addr = testenv.FreeAddr(t)
	cluster = testcluster.Start(t, 1, map[string]string{
		"listeners": "PLAINTEXT://" + inner + ",SASL_SSL://" + addr, "sasl.enabled.mechanisms": mechanism, "offsets.topic.num.partitions": "1",
		"ssl.keystore.location":                   testenv.WriteFile(t, "server.pem", server.KeyPEM+server.CertPEM),
		"listener.name.sasl_ssl.sasl.jaas.config": fmt.Sprintf(`%s required user_%s="secret";`, module, user),
	})
	return cluster, addr, testenv.WriteFile(t, "client.properties", fmt.Sprintf(
		"security.protocol=SASL_SSL\nssl.truststore.location=%s\nsasl.mechanism=%s\nsasl.username=%s\nsasl.password=secret\n",
		testenv.WriteFile(t, "ca.pem", authority.CertPEM), mechanism, user))
}

func TestMirrorCommandsBetweenTwoSecuredClusters(t *testing.T) {
	t.Parallel()
	source, _, sourceLogin := secured(t, "PLAIN", "PlainLoginModule", "old")
	_, targetAddr, targetLogin := secured(t, "SCRAM-SHA-256", "ScramLoginModule", "new")
	source.CreateTopic("haha", 1, 1, nil)
	mustProduce(t, "a\nb\nc\n", "--zookeeper", source.ZooKeeper, "--topic", "haha")
	testenv.Must(t, admin.DeleteRecords(t.Context(), routesOf(t, source), kafka.TopicPartition{Topic: "haha"}, 1))
	testenv.Must(t, source.ZK.Put(t.Context(), "/consumers/g/offsets/haha/0", []byte("2")))
	o := operator{t, []string{"--zookeeper", source.ZooKeeper, "--command-config", sourceLogin, "--target-bootstrap-server", targetAddr, "--target-command-config", targetLogin}}
	atTarget := operator{t, []string{"--bootstrap-server", targetAddr, "--command-config", targetLogin}}
	journal, offsets := " --journal "+t.TempDir()+"/journal", testenv.WriteFile(t, "offsets.csv", "Topic;Partition;Offset\r\nhaha;0;2\r\n")

	o.try("mirror run").wantFailure(t, exitUsage, "--all-topics")
	o.do("mirror plan --all-topics --all-groups", "create", "same", "1 wait")
	o.try("mirror translate --file "+offsets).wantFailure(t, exitFailed, "has not begun")
	if got := o.try("mirror verify --topic haha --output json"); got.code != exitFailed || !json.Valid([]byte(got.stdout)) {
		t.Errorf("exit %d\n%s", got.code, got.stdout)
	}
	o.do("mirror run --topic-pattern h.* --until-caught-up --topic-config gregor.mirrored=false --max-bytes-per-second 100000", "1 caught-up")
	testenv.WantEqual(t, "the translation", o.do("mirror translate --file "+offsets), "haha,0,1\n")
	o.do("mirror cutover --group g --quiet-period 0s"+journal, "1 equal")
	o.do("mirror verify --all-topics --group g --output json"+journal, `"equal": 2`, `"targetOffset": 1`)
	atTarget.do("migrate rollback"+journal, "1 remove")
	o.do("mirror status --all-topics --all-groups", "caught-up", "copy 1")
	o.do("mirror cutover --all-topics --all-groups --quiet-period 0s --summary"+journal, "1 equal")
	o.try("mirror cutover --topic haha"+journal).wantFailure(t, exitUsage, "is for groups")
	o.do("mirror cutover --topic haha --quiet-period 0s", "1 opened")
	testenv.WantEqual(t, "the group's next record", atTarget.do("consume --topic haha --group g --max-messages 1"), "c\n")
}

func routesOf(t *testing.T, cluster *testcluster.Cluster) *route.Cluster {
	config := route.DefaultConfig()
	config.ZooKeeper = cluster.ZooKeeper
	routes, err := route.Open(t.Context(), config)
	testenv.Must(t, err)
	t.Cleanup(routes.Close)
	return routes
}

func TestMirrorRunServesMetricsUntilItIsStopped(t *testing.T) {
	t.Parallel()
	source, target, metrics := testcluster.Start(t, 1, nil), testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "1"}), testenv.FreeAddr(t)
	source.CreateTopic("haha", 1, 1, nil)
	mustProduce(t, "a\nb\n", "--zookeeper", source.ZooKeeper, "--topic", "haha")
	ctx, stop := context.WithCancel(testenv.Context(t))
	defer stop()
	var output testenv.Buffer
	code := make(chan int, 1)
	go func() {
		args := []string{"mirror", "run", "--all-topics", "--zookeeper", source.ZooKeeper, "--target-bootstrap-server", target.Addr(1), "--http", metrics}
		code <- run(ctx, args, strings.NewReader(""), &output, &output)
	}()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	testenv.Eventually(t, "the metrics", func() error {
		response, err := client.Get("http://" + metrics + "/metrics")
		if err != nil {
			return err
		}
		page, err := io.ReadAll(response.Body)
		testenv.Must(t, response.Body.Close())
		for _, line := range []string{"gregor_mirror_records_total 2", `gregor_mirror_lag_offsets{topic="haha"} 0`, `gregor_mirror_partitions{state="caught-up"} 1`} {
			if !bytes.Contains(page, []byte(line)) {
				return fmt.Errorf("no %s in %s", line, page)
			}
		}
		return err
	})
	stop()
	testenv.WantEqual(t, "the exit code, after "+output.String(), <-code, exitDone)
}
