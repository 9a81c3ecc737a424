// Package groups inspects and edits consumer groups in either of the places where they live:
// ZooKeeper, before Kafka 0.9, and the coordinators with __consumer_offsets since.
//
// It works on Gregor and on real Kafka. Reading creates nothing: no topic, no znode, and no
// __consumer_offsets.
package groups

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/kafka"
)

// StoreName says where a group was read. The values are those of the offsets.storage setting.
type StoreName string

// The two stores never see each other: one name can be a different group in each.
const (
	InZooKeeper StoreName = "zookeeper"
	InKafka     StoreName = "kafka"
)

// Offsets holds the next offset to read in each partition.
type Offsets = map[kafka.TopicPartition]int64

// Store is one of the two places. Its calls give up by themselves on a cluster that does not answer.
type Store interface {
	Name() StoreName
	// List returns the groups by name. What could be read comes back beside an error.
	List(ctx context.Context) ([]Summary, error)
	// Describe gives ErrNotFound, with a Dead group, if the store has nothing by that name.
	Describe(ctx context.Context, group string) (Group, error)
	// CheckInactive gives ErrActive if the group has members. It reads no offsets.
	CheckInactive(ctx context.Context, group string) error
	// Commit, DeleteOffsets and Delete give ErrActive rather than act behind a member's back.
	Commit(ctx context.Context, group string, offsets Offsets) error
	DeleteOffsets(ctx context.Context, group string, partitions []kafka.TopicPartition) error
	Delete(ctx context.Context, group string) error
}

// Test for these with errors.Is.
var (
	ErrNotFound   = errors.New("no such group")
	ErrCannotList = errors.New("brokers before Kafka 0.9 cannot list their groups")
	ErrActive     = errors.New("the group is active; stop its consumers first")
)

// ActiveError says who or what shows that a group is active. It matches ErrActive.
type ActiveError string

func (e ActiveError) Error() string { return string(e) + ": " + ErrActive.Error() }
func (ActiveError) Unwrap() error   { return ErrActive }

// The states that both stores have. A coordinator has more, for the steps of a rebalance.
const (
	Stable = "Stable"
	Empty  = "Empty"
	Dead   = "Dead"
)

// Summary is a group's entry in a listing.
type Summary struct {
	Name  string    `json:"group"`
	Store StoreName `json:"store"`
	// State is empty where brokers are too old to list it.
	State string `json:"state,omitempty"`
}

// Group is what one store knows of a group.
type Group struct {
	Summary
	// Coordinator and Strategy are known for groups in Kafka only.
	Coordinator *Coordinator `json:"coordinator,omitempty"`
	Strategy    string       `json:"strategy,omitempty"`
	// HadMembers is set for a group in Kafka that has ever been joined.
	HadMembers bool     `json:"-"`
	Members    []Member `json:"members"`
	Offsets    Offsets  `json:"-"`
	// Results are Offsets with their metadata, and with the partitions that could not be read.
	Results offsets.Results `json:"-"`
	// Unreadable names the znodes and assignments that make no sense. The rest is still right.
	Unreadable []error `json:"-"`
}

// take adds what a store has read to the group.
func (g *Group) take(results offsets.Results) {
	g.Offsets, g.Results = results.Offsets(), results
	for _, tp := range kafka.Sorted(results) {
		if err := results[tp].Err; err != nil {
			g.Unreadable = append(g.Unreadable, err)
		}
	}
}

// Coordinator is the broker that runs a group.
type Coordinator struct {
	ID   int32  `json:"id"`
	Addr string `json:"address"`
}

// Member is a live consumer. One in ZooKeeper has only an id and partitions.
type Member struct {
	ID         string  `json:"id"`
	InstanceID string  `json:"instanceId,omitempty"`
	ClientID   string  `json:"clientId,omitempty"`
	Host       string  `json:"host,omitempty"`
	Partitions []Claim `json:"partitions"`
}

// Claim is a partition that a member reads.
type Claim struct {
	kafka.TopicPartition
	// Stream is the name in the partition's owner znode, for groups in ZooKeeper.
	Stream string `json:"stream,omitempty"`
}

// CheckInactive gives ErrActive, naming some members, unless the group has none.
func (g Group) CheckInactive() error {
	ids := make([]string, len(g.Members))
	for i, member := range g.Members {
		ids[i] = member.ID
	}
	return checkNoMembers(g.Name, g.Store, ids)
}

func checkNoMembers(group string, store StoreName, ids []string) error {
	const mostNamed = 3
	if len(ids) == 0 {
		return nil
	}
	named := strings.Trim(fmt.Sprintf("%q", ids[:min(len(ids), mostNamed)]), "[]")
	if len(ids) > mostNamed {
		named += fmt.Sprintf(" and %d more", len(ids)-mostNamed)
	}
	return ActiveError(fmt.Sprintf("group %q has members in %s (%s)", group, store, named))
}

func notFound(group string, store StoreName) (Group, error) {
	return Group{Summary: Summary{Name: group, Store: store, State: Dead}, Members: []Member{}},
		fmt.Errorf("%w in %s: %q", ErrNotFound, store, group)
}
