package console

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// viewer calls a console as its page does.
type viewer struct {
	t   *testing.T
	url string
}

// serve runs a console for the length of the test.
func serve(t *testing.T, local *localcluster.Cluster, zooKeeper string, bootstrap ...string) viewer {
	t.Helper()
	server, err := Listen(Access{Addr: "127.0.0.1:0"})
	testenv.Must(t, err)
	config := route.DefaultConfig()
	config.ZooKeeper, config.Bootstrap, config.Logger = zooKeeper, bootstrap, testenv.Logger(t)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, config, local) }()
	testenv.Cleanup(t, func() error { stop(); return <-served })
	return viewer{t, server.URL()}
}

// serveLocal is `gregor up`, with sessions that expire sooner.
func serveLocal(t *testing.T, quorum int) (viewer, *localcluster.Cluster) {
	t.Helper()
	cluster, err := localcluster.Start(testenv.Context(t), localcluster.Config{
		Brokers: 3, Quorum: quorum, Binary: testenv.Binary(t),
		Settings: map[string]string{"zookeeper.session.timeout.ms": "3000", "offsets.topic.num.partitions": "2"},
	})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	v := serve(t, cluster, cluster.ZooKeeper)
	v.awaitEvent("the console found 3 brokers")
	return v, cluster
}

func (v viewer) call(method, route, body string) ([]byte, error) {
	request, err := http.NewRequest(method, v.url+"/api/"+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // It has been read.
	content, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, content)
	}
	return content, err
}

func (v viewer) act(a action) {
	v.t.Helper()
	body, err := json.Marshal(a)
	testenv.Must(v.t, err)
	_, err = v.call(http.MethodPost, "actions", string(body))
	testenv.Must(v.t, err)
}

// await polls a route until its answer passes the check, which may be nil.
func await[Answer any](v viewer, route string, check func(Answer) bool) (answer Answer) {
	v.t.Helper()
	testenv.Eventually(v.t, route, func() error {
		content, err := v.call(http.MethodGet, route, "")
		if answer = *new(Answer); err == nil {
			err = json.Unmarshal(content, &answer)
		}
		if err == nil && check != nil && !check(answer) {
			return fmt.Errorf("still %.4000s", content)
		}
		return err
	})
	return answer
}

func (v viewer) awaitEvent(phrase string) overview {
	v.t.Helper()
	return await(v, "cluster", func(o overview) bool {
		return slices.ContainsFunc(o.Timeline, func(e event) bool { return strings.Contains(e.Text, phrase) })
	})
}

// awaitEnds waits until every replica of the first partition, and its high watermark, are at end.
func (v viewer) awaitEnds(replicas int, end int64) overview {
	v.t.Helper()
	return await(v, "cluster", func(o overview) bool {
		if o.Picture == nil || len(o.Picture.Topics) == 0 {
			return false
		}
		first := o.Picture.Topics[0].Partitions[0]
		return first.HighWatermark == end && slices.Equal(first.Ends, slices.Repeat([]int64{end}, replicas))
	})
}

// wantPage checks the offsets of a page's first and last record, and how many it has.
func (v viewer) wantPage(query string, newest, oldest int64, records int) recordPage {
	v.t.Helper()
	page := await[recordPage](v, "records?"+query, nil)
	if len(page.Records) != records || records > 0 && (page.Records[0].Offset != newest || page.Records[records-1].Offset != oldest) {
		v.t.Fatalf("%s: want %d records from %d down to %d, got %+v", query, records, newest, oldest, page.Records)
	}
	return page
}

// lags reports whether a group's lag by a store is known, and is so many records.
func (g groupSummary) lags(store groups.StoreName, records int64) bool {
	total, found := g.Lag[store]
	return found && total == totalLag{Records: records}
}
