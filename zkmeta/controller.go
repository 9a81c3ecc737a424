package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// Term is one broker's time as controller. Each of its writes checks the version of
// /controller_epoch, and gives ErrFenced once there has been another election.
type Term struct {
	conn  *Conn
	epoch int32
	fence Op
}

type controllerNode struct {
	Version   int    `json:"version"`
	Broker    *int32 `json:"brokerid"`
	Timestamp string `json:"timestamp"`
}

func decodeController(from Node) (int32, error) {
	if id, bare := parseIndex(string(from.Data)); bare { // as before Kafka 0.8.1
		return id, nil
	}
	node, err := decodeObject[controllerNode](from.Data)
	if err != nil {
		return 0, err
	}
	if node.Broker == nil || *node.Broker < 0 {
		return 0, errors.New("it has no brokerid")
	}
	return *node.Broker, nil
}

func decodeControllerEpoch(from Node) (int32, error) {
	epoch, err := strconv.ParseInt(strings.TrimSpace(string(from.Data)), 10, 32)
	if err != nil || epoch < 0 || epoch == math.MaxInt32 {
		return 0, errors.New("want the number of elections so far")
	}
	return int32(epoch), nil
}

// Controller gives the id of the controller, or -1 if there is none.
func (r Reader) Controller(ctx context.Context) (int32, error) {
	id, err := readOne(ctx, r, controllerPath, decodeController)
	if err != nil {
		return -1, unless(err, ErrNoNode)
	}
	return id, nil
}

// ControllerEpoch gives the number of controller elections so far.
func (r Reader) ControllerEpoch(ctx context.Context) (int32, error) {
	epoch, err := readOne(ctx, r, controllerEpochPath, decodeControllerEpoch)
	return epoch, unless(err, ErrNoNode)
}

// ElectController takes /controller and the next epoch in one step. It gives ErrNodeExists if
// another session is the controller.
func (c *Conn) ElectController(ctx context.Context, brokerID int32) (*Term, error) {
	for {
		// In this order, a /controller that is ours proves that the epoch read is ours too.
		counter, err := c.optionalNode(ctx, controllerEpochPath)
		if err != nil {
			return nil, err
		}
		seat, err := c.optionalNode(ctx, controllerPath)
		if err != nil {
			return nil, err
		}
		var epoch int32
		if counter.Exists {
			if epoch, err = decodeControllerEpoch(counter); err != nil {
				return nil, counter.malformed(err)
			}
		}
		ops := []Op{
			ephemeralOp(controllerPath, encode(controllerNode{1, &brokerID, timestamp()})),
			counter.replaceOp([]byte(decimal(epoch + 1))),
		}
		switch {
		case !seat.Exists:
		case seat.Stat.EphemeralOwner == c.SessionID() && seat.Stat.Czxid == counter.Stat.Mzxid:
			return &Term{conn: c, epoch: epoch, fence: CheckOp(controllerEpochPath, counter.Stat.Version)}, nil
		case seat.Stat.EphemeralOwner == c.SessionID(), seat.Stat.EphemeralOwner == 0:
			// Someone has rewritten the epoch, or has made a /controller that would never expire.
			ops = append([]Op{DeleteOp(controllerPath, seat.Stat.Version)}, ops...)
		default:
			return nil, fmt.Errorf("%s: %w", controllerPath, ErrNodeExists)
		}
		if err := c.Multi(ctx, ops...); unless(err, ErrNodeExists, ErrNoNode, ErrBadVersion, ErrUnknownOutcome) != nil {
			return nil, err
		}
	}
}

// Epoch is the controller epoch of this term.
func (t *Term) Epoch() int32 { return t.epoch }

// Check gives ErrFenced if the term is over. Pass the Reader of a Watcher to hear when it may be.
func (t *Term) Check(ctx context.Context, r Reader) error {
	nodes, err := r.GetAll(ctx, []string{controllerPath, controllerEpochPath})
	if err != nil {
		return err
	}
	seat, counter := nodes[0], nodes[1]
	if seat.Stat.EphemeralOwner != t.conn.SessionID() || !counter.Exists || counter.Stat.Version != t.fence.version {
		return t.fenced()
	}
	return nil
}

// Resign ends the term, so that the brokers hold another election.
func (t *Term) Resign(ctx context.Context) error {
	return unless(t.repeatCommit(ctx, DeleteOp(controllerPath, AnyVersion)), ErrFenced, ErrNoNode)
}

func (t *Term) fenced() error { return fmt.Errorf("controller of epoch %d: %w", t.epoch, ErrFenced) }

func (t *Term) commit(ctx context.Context, ops ...Op) error {
	err := t.conn.Multi(ctx, append([]Op{t.fence}, ops...)...)
	var refused *MultiError
	if errors.As(err, &refused) && refused.Index == 0 {
		return t.fenced()
	}
	return err
}

func (t *Term) repeatCommit(ctx context.Context, ops ...Op) error {
	for {
		if err := t.commit(ctx, ops...); !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// WriteStates writes each state whose znode is still at the state's Version, in a few pipelined
// multis. A Version of NotWritten creates the znode, once the topic's id has been saved.
func (t *Term) WriteStates(ctx context.Context, states map[TopicPartition]PartitionState) (map[TopicPartition]StateResult, error) {
	return t.conn.writeStates(ctx, states, func(ctx context.Context, _ []TopicPartition, ops []Op) error {
		return t.commit(ctx, ops...)
	})
}

// savedIDNode is /brokers/topics/<topic>/partitions, where Kafka keeps no data.
type savedIDNode struct {
	Version int    `json:"version"`
	ID      string `json:"topic_id"`
}

func decodeSavedID(from Node) (ID, error) {
	if len(from.Data) == 0 {
		return ID{}, nil
	}
	node, err := decodeObject[savedIDNode](from.Data)
	if err != nil {
		return ID{}, err
	}
	return kafka.ParseID(node.ID)
}

// SavedTopicIDs reads the copies that SaveTopicID made, and leaves out topics that have none.
func (t *Term) SavedTopicIDs(ctx context.Context, topics []string) (map[string]ID, error) {
	ids := make(map[string]ID, len(topics))
	path := func(topic string) (string, error) { return partitionsPath(topic), checkStep("topic", topic) }
	err := decodeEach(ctx, t.conn.Reader, topics, path, func(topic string, node Node) error {
		id, err := decodeSavedID(node)
		if !id.IsZero() {
			ids[topic] = id
		}
		return err
	})
	return ids, err
}

// SaveTopicID keeps a copy of a topic's id where old tools, which overwrite the topic's znode,
// leave it alone.
func (t *Term) SaveTopicID(ctx context.Context, topic string, id ID) error {
	if err := kafka.ValidateTopic(topic); err != nil {
		return err
	}
	return t.put(ctx, partitionsPath(topic), encode(savedIDNode{Version: 1, ID: id.String()}))
}

// put writes a node whose parent exists, whatever it held.
func (t *Term) put(ctx context.Context, path string, data []byte) error {
	if err := t.repeatCommit(ctx, CreateOp(path, data)); !errors.Is(err, ErrNodeExists) {
		return err
	}
	return t.repeatCommit(ctx, SetOp(path, data, AnyVersion))
}

// UpdateTopic is Conn.UpdateTopic, fenced.
func (t *Term) UpdateTopic(ctx context.Context, topic Topic) error {
	return t.conn.updateTopic(ctx, topic, t.commit)
}

// UpdateReassignRequest leaves only the given moves in the request, and removes it if there are
// none. Whatever the error, read the request again.
func (t *Term) UpdateReassignRequest(ctx context.Context, remaining map[TopicPartition][]int32, version int32) error {
	if len(remaining) == 0 {
		return t.commit(ctx, DeleteOp(reassignPath, version))
	}
	return t.commit(ctx, SetOp(reassignPath, encodeReassignment(remaining), version))
}

// DropElectionRequest removes the request. Whatever the error, read the request again.
func (t *Term) DropElectionRequest(ctx context.Context, version int32) error {
	return t.commit(ctx, DeleteOp(electionPath, version))
}
