package wire

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Span is a range of versions, both ends included.
type Span struct{ Least, Most int16 }

// Versions lists the requests that a broker serves. It is never modified.
type Versions map[kmsg.Key]Span

// kafka08 is what 0.8.2 serves to clients. It also stands for 0.9, which cannot be asked either.
var kafka08 = Versions{
	kmsg.Produce: {}, kmsg.Fetch: {}, kmsg.ListOffsets: {}, kmsg.Metadata: {}, kmsg.FindCoordinator: {},
	kmsg.OffsetCommit: {Most: 1}, kmsg.OffsetFetch: {Most: 1},
}

// Pick returns the highest version from least to most that the broker serves.
func (v Versions) Pick(key kmsg.Key, least, most int16) (int16, error) {
	span, served := v[key]
	if !served {
		return 0, fmt.Errorf("the broker does not serve %s requests: %w", key.Name(), kerr.UnsupportedVersion)
	}
	version := min(most, span.Most)
	if version < max(least, span.Least) {
		return 0, fmt.Errorf("the broker serves %s v%d to v%d, and we need one of v%d to v%d: %w",
			key.Name(), span.Least, span.Most, least, most, kerr.UnsupportedVersion)
	}
	return version, nil
}

// askVersions uses version 0, which every broker since 0.10 serves.
func (c *Conn) askVersions(ctx context.Context) error {
	var response kmsg.ApiVersionsResponse
	if err := c.RoundTrip(ctx, kmsg.NewPtrApiVersionsRequest(), &response); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return refusal(c.addr, err)
	}
	c.versions = make(Versions, len(response.ApiKeys))
	for _, api := range response.ApiKeys {
		c.versions[kmsg.Key(api.ApiKey)] = Span{Least: api.MinVersion, Most: api.MaxVersion}
	}
	return nil
}
