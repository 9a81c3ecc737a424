package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// How a Member's Subscription is to be read.
const (
	PatternStatic    = "static"
	PatternWhiteList = "white_list"
	PatternBlackList = "black_list"
)

// maxStreams bounds what one member's znode can make every other member allocate.
const maxStreams = 10_000

// Member is a pre-0.9 consumer's registration.
type Member struct {
	ID      string
	Pattern string
	// Subscription gives the number of streams for each topic, or for the one regular expression.
	Subscription map[string]int
}

type memberNode struct {
	Version      int            `json:"version"`
	Subscription map[string]int `json:"subscription"`
	Pattern      string         `json:"pattern"`
	Timestamp    string         `json:"timestamp"`
}

// Encode gives the data of the member's znode, unless readers would refuse it.
func (m Member) Encode() ([]byte, error) {
	if m.Subscription == nil {
		m.Subscription = map[string]int{}
	}
	data := znode.Encode(memberNode{1, m.Subscription, m.Pattern, znode.Timestamp()})
	if _, err := DecodeMember(m.ID, Node{Data: data}); err != nil {
		return nil, fmt.Errorf("member %s: %w", m.ID, err)
	}
	return data, nil
}

// DecodeMember undoes Encode.
func DecodeMember(id string, from Node) (Member, error) {
	// Clients disagree on the types of the version and the timestamp, and neither matters.
	node, err := znode.DecodeObject[struct {
		Subscription map[string]int
		Pattern      string
	}](from.Data)
	switch {
	case err != nil:
		return Member{}, err
	case !slices.Contains([]string{PatternStatic, PatternWhiteList, PatternBlackList}, node.Pattern):
		return Member{}, fmt.Errorf("its pattern is not %s, %s or %s", PatternStatic, PatternWhiteList, PatternBlackList)
	case node.Subscription == nil:
		return Member{}, errors.New("it has no subscription")
	}
	for _, streams := range node.Subscription {
		if streams < 0 || streams > maxStreams {
			return Member{}, fmt.Errorf("it asks for %d streams; the limit is %d", streams, maxStreams)
		}
	}
	return Member{ID: id, Pattern: node.Pattern, Subscription: node.Subscription}, nil
}

// Groups lists the pre-0.9 groups, sorted. Without /consumers, as under the wrong chroot, it gives ErrNoNode.
func (r Reader) Groups(ctx context.Context) ([]string, error) {
	return r.Children(ctx, znode.ConsumersPath)
}

// MemberIDs lists a group's live members, sorted. Only an ephemeral znode is one. Some frameworks
// put theirs a level down, as in "orders/Receiver-0".
func (r Reader) MemberIDs(ctx context.Context, group string) (ids []string, err error) {
	nodes, err := r.underIDs(ctx, group)
	for _, node := range nodes {
		if node.Stat.EphemeralOwner != 0 {
			ids = append(ids, strings.TrimPrefix(node.Path, znode.ConsumersPath+"/"+group+"/ids/"))
		}
	}
	return ids, err
}

// underIDs reads all that is below a group's list of members, parents first.
func (r Reader) underIDs(ctx context.Context, group string) (nodes []Node, err error) {
	path, err := znode.GroupPath(group)
	if err != nil {
		return nil, err
	}
	children, err := r.ChildNodes(ctx, path+"/ids")
	for _, child := range children {
		if err := r.unwatched().walk(ctx, child, func(node Node) { nodes = append(nodes, node) }); err != nil {
			return nil, err
		}
	}
	return nodes, errs.Unless(err, ErrNoNode)
}

// Members reads a group's live members, sorted by id.
func (r Reader) Members(ctx context.Context, group string) ([]Member, error) {
	ids, err := r.MemberIDs(ctx, group)
	if err != nil {
		return nil, err
	}
	var members []Member
	err = decodeEach(ctx, r, ids, under(znode.ConsumersPath+"/"+group+"/ids"), func(id string, node Node) error {
		member, err := DecodeMember(id, node)
		if err == nil {
			members = append(members, member)
		}
		return err
	})
	return members, err
}

// Owner gives the stream that has claimed a partition, or ErrNoNode.
func (r Reader) Owner(ctx context.Context, group string, tp TopicPartition) (string, error) {
	path, err := znode.OwnerPath(group, tp)
	if err != nil {
		return "", err
	}
	data, _, err := r.Get(ctx, path)
	return string(data), err
}

// Owners gives the stream that owns each claimed partition. Only an ephemeral znode is a claim.
func (r Reader) Owners(ctx context.Context, group string) (map[TopicPartition]string, error) {
	path, err := znode.GroupPath(group)
	if err != nil {
		return nil, err
	}
	nodes, err := r.partitionNodes(ctx, path+"/owners")
	if err != nil {
		return nil, err
	}
	owners := make(map[TopicPartition]string, len(nodes))
	var malformed []error
	for _, node := range nodes {
		if tp, err := partitionAt(node.Path); err != nil {
			malformed = append(malformed, node.malformed(err))
		} else if node.Stat.EphemeralOwner != 0 {
			owners[tp] = string(node.Data)
		}
	}
	return owners, errors.Join(malformed...)
}

// partitionNodes reads every <root>/<topic>/<partition>.
func (r Reader) partitionNodes(ctx context.Context, root string) ([]Node, error) {
	topics, err := r.childPaths(ctx, []string{root})
	if err != nil {
		return nil, err
	}
	paths, err := r.childPaths(ctx, topics)
	if err != nil {
		return nil, err
	}
	nodes, err := r.GetAll(ctx, paths)
	return slices.DeleteFunc(nodes, func(node Node) bool { return !node.Exists }), err
}

// partitionAt reads the last two steps of a path. A partition that is not a number is -1.
func partitionAt(at string) (TopicPartition, error) {
	tp := TopicPartition{Topic: path.Base(znode.Parent(at)), Partition: -1}
	partition, ok := znode.ParseIndex(path.Base(at))
	if !ok {
		return tp, errors.New("its name is not a partition number")
	}
	tp.Partition = partition
	return tp, znode.ValidatePartition(tp)
}

// DeleteGroup removes all of a group's znodes. It gives ErrNotEmpty while the group has members.
func (c *Conn) DeleteGroup(ctx context.Context, group string) error {
	path, err := znode.GroupPath(group)
	if err != nil {
		return err
	}
	leftovers, err := c.underIDs(ctx, group)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(leftovers, func(node Node) bool { return node.Stat.EphemeralOwner != 0 }) {
		return fmt.Errorf("group %s has members: %w", group, ErrNotEmpty)
	}
	for _, node := range slices.Backward(leftovers) {
		if err := c.repeatMulti(ctx, DeleteOp(node.Path, node.Stat.Version)); errs.Unless(err, ErrNoNode) != nil {
			return fmt.Errorf("group %s: %w", group, err)
		}
	}
	// Each batch makes and removes the list of members, so that it fails if one has joined.
	ids := path + "/ids"
	if err := c.repeatMulti(ctx, DeleteOp(ids, AnyVersion)); errs.Unless(err, ErrNoNode) != nil {
		return fmt.Errorf("group %s: %w", group, err)
	}
	err = c.DeleteTree(ctx, path, CreateOp(ids, nil), DeleteOp(ids, AnyVersion))
	if errors.Is(err, ErrNodeExists) {
		return fmt.Errorf("a member joined group %s while it was being deleted: %w", group, ErrNotEmpty)
	}
	return errs.Unless(err, ErrNoNode) // Someone else has deleted it.
}
