package offsetlog

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// String gives "[group,topic,partition]", or "[group]" for a group's membership.
func (k Key) String() string {
	if k.Kind == KindGroup {
		return "[" + kafka.Printable(k.Group) + "]"
	}
	return fmt.Sprintf("[%s,%s,%d]", kafka.Printable(k.Group), kafka.Printable(k.Partition.Topic), k.Partition.Partition)
}

// String describes the entry on one line that is safe to print on a terminal.
func (e Entry) String() string {
	switch {
	case e.Offset != nil:
		return e.Key.String() + " " + e.Offset.describe()
	case e.Group != nil:
		return e.Key.String() + " " + e.Group.describe()
	}
	return e.Key.String() + " deleted"
}

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

func (o *Offset) describe() string {
	text := fmt.Sprintf("offset=%d", o.Offset)
	if o.LeaderEpoch != NoLeaderEpoch {
		text += fmt.Sprintf(" leaderEpoch=%d", o.LeaderEpoch)
	}
	if o.Metadata != "" {
		text += fmt.Sprintf(" metadata=%q", o.Metadata)
	}
	if !o.CommitTime.IsZero() {
		text += " committed=" + o.CommitTime.UTC().Format(timeLayout)
	}
	if !o.ExpireTime.IsZero() {
		text += " expires=" + o.ExpireTime.UTC().Format(timeLayout)
	}
	return text
}

func (g *Group) describe() string {
	if len(g.Members) == 0 {
		return fmt.Sprintf("generation=%d empty", g.Generation)
	}
	return fmt.Sprintf("generation=%d protocol=%s leader=%s members=%s",
		g.Generation, kafka.Printable(g.Protocol), kafka.Printable(g.Leader), g.assignments())
}

// DumpText gives the key and payload as Kafka's DumpLogSegments --offsets-decoder prints them.
func (e Entry) DumpText() (key, payload string) {
	key = "group_metadata::group=" + kafka.Printable(e.Key.Group)
	if e.Key.Kind == KindOffset {
		key = fmt.Sprintf("offset_commit::group=%s,partition=%s", kafka.Printable(e.Key.Group), kafka.Printable(e.Key.Partition.String()))
	}
	switch {
	case e.Offset != nil && e.Offset.Metadata == "":
		return key, fmt.Sprintf("offset=%d", e.Offset.Offset)
	case e.Offset != nil:
		return key, fmt.Sprintf("offset=%d,metadata=%s", e.Offset.Offset, kafka.Printable(e.Offset.Metadata))
	case e.Group != nil:
		protocol := "null"
		if e.Group.Protocol != "" {
			protocol = strconv.Quote(e.Group.Protocol)
		}
		return key, fmt.Sprintf(`{"protocolType":%q,"protocol":%s,"generationId":%d,"assignment":%q}`,
			e.Group.ProtocolType, protocol, e.Group.Generation, e.Group.assignments())
	}
	return key, "<DELETE>"
}

// assignments gives "{member=[topic-0, topic-1],...}", with hex for what is not a consumer's.
func (g *Group) assignments() string {
	members := make([]string, len(g.Members))
	for i, member := range g.Members {
		partitions, err := Assignment(member.Assignment)
		if err != nil || g.ProtocolType != ConsumerProtocol {
			members[i] = kafka.Printable(member.ID) + "=" + hex.EncodeToString(member.Assignment)
			continue
		}
		names := make([]string, len(partitions))
		for j, partition := range partitions {
			names[j] = kafka.Printable(partition.String())
		}
		members[i] = kafka.Printable(member.ID) + "=[" + strings.Join(names, ", ") + "]"
	}
	return "{" + strings.Join(members, ",") + "}"
}
