package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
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

func decodeMember(id string, from Node) (Member, error) {
	// Clients disagree on the types of the version and the timestamp, and neither matters.
	node, err := decodeObject[struct {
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

func memberPath(group, id string) (string, error) {
	path, err := GroupPath(group)
	if err != nil {
		return "", err
	}
	return path + "/ids/" + id, ValidateName("member", id)
}

// Groups lists the pre-0.9 groups, sorted. Without /consumers, as under the wrong chroot, it gives ErrNoNode.
func (r Reader) Groups(ctx context.Context) ([]string, error) { return r.Children(ctx, consumersPath) }

// MemberIDs lists a group's live members, sorted.
func (r Reader) MemberIDs(ctx context.Context, group string) ([]string, error) {
	path, err := GroupPath(group)
	if err != nil {
		return nil, err
	}
	return r.optionalChildren(ctx, path+"/ids")
}

// Members reads a group's live members, sorted by id.
func (r Reader) Members(ctx context.Context, group string) ([]Member, error) {
	ids, err := r.MemberIDs(ctx, group)
	if err != nil {
		return nil, err
	}
	var members []Member
	err = decodeEach(ctx, r, ids, under(consumersPath+"/"+group+"/ids"), func(id string, node Node) error {
		member, err := decodeMember(id, node)
		if err == nil {
			members = append(members, member)
		}
		return err
	})
	return members, err
}

// RegisterMember joins a group for as long as the session lasts, or changes this session's
// subscription. It gives ErrNodeExists while another session has the member's id.
func (c *Conn) RegisterMember(ctx context.Context, group string, member Member) error {
	path, err := memberPath(group, member.ID)
	if err != nil {
		return err
	}
	if member.Subscription == nil {
		member.Subscription = map[string]int{}
	}
	data := encode(memberNode{1, member.Subscription, member.Pattern, timestamp()})
	if _, err := decodeMember(member.ID, Node{Data: data}); err != nil {
		return fmt.Errorf("member %s: %w", member.ID, err)
	}
	_, err = c.hold(ctx, path, data)
	return err
}

// UnregisterMember leaves a group. Another session's registration is left alone.
func (c *Conn) UnregisterMember(ctx context.Context, group, id string) error {
	path, err := memberPath(group, id)
	if err != nil {
		return err
	}
	return c.letGo(ctx, path)
}

// Claim makes one of this session's streams the owner of a partition. It gives ErrNodeExists
// while another session owns it: read Owner through a Watcher to hear when that ends.
func (c *Conn) Claim(ctx context.Context, group string, tp TopicPartition, threadID string) error {
	path, err := groupPartitionPath(group, "owners", tp)
	if err != nil {
		return err
	}
	node, err := c.hold(ctx, path, []byte(threadID))
	if errors.Is(err, ErrNodeExists) {
		return fmt.Errorf("%s is owned by %.200q: %w", tp, node.Data, ErrNodeExists)
	}
	return err
}

// Release gives up a partition. Another session's claim is left alone.
func (c *Conn) Release(ctx context.Context, group string, tp TopicPartition) error {
	path, err := groupPartitionPath(group, "owners", tp)
	if err != nil {
		return err
	}
	return c.letGo(ctx, path)
}

// Owner gives the stream that owns a partition, or ErrNoNode.
func (r Reader) Owner(ctx context.Context, group string, tp TopicPartition) (string, error) {
	path, err := groupPartitionPath(group, "owners", tp)
	if err != nil {
		return "", err
	}
	data, _, err := r.Get(ctx, path)
	return string(data), err
}

// Owners gives the stream that owns each claimed partition.
func (r Reader) Owners(ctx context.Context, group string) (map[TopicPartition]string, error) {
	path, err := GroupPath(group)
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
		} else {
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
func partitionAt(znode string) (TopicPartition, error) {
	tp := TopicPartition{Topic: path.Base(parent(znode)), Partition: -1}
	partition, ok := parseIndex(path.Base(znode))
	if !ok {
		return tp, errors.New("its name is not a partition number")
	}
	tp.Partition = partition
	return tp, validatePartition(tp)
}

// DeleteGroup removes all of a group's znodes. It gives ErrNotEmpty while the group has members.
func (c *Conn) DeleteGroup(ctx context.Context, group string) error {
	path, err := GroupPath(group)
	if err != nil {
		return err
	}
	// Each batch makes and removes the list of members, so that it fails if one has joined.
	ids := path + "/ids"
	if err := c.repeatMulti(ctx, DeleteOp(ids, AnyVersion)); unless(err, ErrNoNode) != nil {
		return fmt.Errorf("group %s: %w", group, err)
	}
	return c.deleteTree(ctx, path, func(ctx context.Context, ops ...Op) error {
		err := c.Multi(ctx, append([]Op{CreateOp(ids, nil), DeleteOp(ids, AnyVersion)}, ops...)...)
		if errors.Is(err, ErrNodeExists) {
			return fmt.Errorf("a member joined group %s while it was being deleted", group)
		}
		return err
	})
}
