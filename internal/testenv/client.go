package testenv

import (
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
		kgo.FetchMaxWait(200 * time.Millisecond),
	}
}
