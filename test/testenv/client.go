package testenv

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ImpatientClient gives the options of a franz-go client that retries within milliseconds,
// where by default it would wait seconds.
func ImpatientClient(bootstrap ...string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(bootstrap...),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 20)) * 10 * time.Millisecond }),
		kgo.AlwaysRetryEOF(), // Otherwise a broker that is killed at a connection's first request is taken to want TLS.
		kgo.FetchMaxWait(200 * time.Millisecond),
	}
}

// NewClient returns an impatient franz-go client, which lasts as long as the test.
func NewClient(t testing.TB, bootstrap []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(ImpatientClient(bootstrap...), options...)...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}
