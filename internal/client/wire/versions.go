package wire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// Span is a range of versions, both ends included.
type Span struct{ Least, Most int16 }

// Versions lists the requests that a broker serves. It is never modified.
type Versions map[kmsg.Key]Span

// The versions of the brokers that cannot be asked for theirs.
var kafka08, kafka09 = fromZeroTo(kafka.Versions08), fromZeroTo(kafka.Versions09)

func fromZeroTo(highest map[kmsg.Key]int16) Versions {
	versions := make(Versions, len(highest))
	for key, most := range highest {
		versions[key] = Span{Most: most}
	}
	return versions
}

// IsKafka09 reports whether these are the versions of a broker that ignored ApiVersions.
func (v Versions) IsKafka09() bool { return maps.Equal(v, kafka09) }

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

// silenceBeforeProbe is how long ApiVersions may go unanswered before we test for Kafka 0.9.
const silenceBeforeProbe = 500 * time.Millisecond

// askVersions uses version 0, which every broker since 0.10 serves.
//
// Kafka 0.9 drops the request, and neither answers nor hangs up. So after a silence we send a probe
// that 0.9 and all later releases serve: DescribeGroups, of no group. Answers come in order, so the
// first one tells 0.9 from a broker that is only slow.
func (c *Conn) askVersions(ctx context.Context) error {
	var response kmsg.ApiVersionsResponse
	ignored := false
	err := c.Guard(ctx, func() error {
		asked, err := c.send(kmsg.NewPtrApiVersionsRequest())
		if err != nil {
			return err
		}
		if !c.silentFor(silenceBeforeProbe) {
			return c.receive(asked, &response)
		}
		probe, err := c.send(kmsg.NewPtrDescribeGroupsRequest())
		if err != nil {
			return err
		}
		frame, err := c.readFrame()
		if err != nil {
			return err
		}
		ignored = decode(frame, probe, kmsg.NewPtrDescribeGroupsResponse()) == nil
		if ignored {
			return nil
		}
		if err := decode(frame, asked, &response); err != nil {
			return err
		}
		return c.receive(probe, kmsg.NewPtrDescribeGroupsResponse())
	})
	switch {
	case err != nil:
		return err
	case ignored:
		c.versions = kafka09
		return nil
	}
	return c.takeVersions(&response)
}

// askVersionsBeforeLogin sends no probe, which a listener that wants a login would hang up on.
func (c *Conn) askVersionsBeforeLogin(ctx context.Context) error {
	var response kmsg.ApiVersionsResponse
	if err := c.RoundTrip(ctx, kmsg.NewPtrApiVersionsRequest(), &response); err != nil {
		return err
	}
	return c.takeVersions(&response)
}

// silentFor waits for the broker to send something. Any other failure is left for the next read.
func (c *Conn) silentFor(patience time.Duration) bool {
	if c.tcp.SetReadDeadline(time.Now().Add(patience)) != nil {
		return false
	}
	_, err := c.reader.Peek(1)
	return c.tcp.SetReadDeadline(time.Time{}) == nil && errors.Is(err, os.ErrDeadlineExceeded)
}

func (c *Conn) takeVersions(response *kmsg.ApiVersionsResponse) error {
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return refusal(c.addr, err)
	}
	c.versions = make(Versions, len(response.ApiKeys))
	for _, api := range response.ApiKeys {
		c.versions[kmsg.Key(api.ApiKey)] = Span{Least: api.MinVersion, Most: api.MaxVersion}
	}
	return nil
}
