package controller

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// topicsInFlight is how many topics are written at once.
const topicsInFlight = 64

// write carries out the machine's writes, and reports each result to it.
func (t *term) write(ctx context.Context, writes Writes) error {
	for _, step := range []func(context.Context, Writes) error{t.writeStates, t.writeTopics, t.writeDeletions, t.writeRequests} {
		if err := step(ctx, writes); err != nil {
			return err
		}
	}
	return nil
}

func (t *term) writeStates(ctx context.Context, writes Writes) error {
	results, err := t.zk.WriteStates(ctx, writes.States)
	if err != nil {
		return err
	}
	var spoiled []kafka.TopicPartition
	topics := set[string]{}
	for tp, result := range results {
		if t.machine.StateWritten(tp, result); !result.Exists {
			spoiled = append(spoiled, tp)
			topics.add(tp.Topic)
		}
	}
	// States are not watched as a rule, but these are, to hear when someone repairs them.
	states, err := t.watch.topics.PartitionStates(ctx, spoiled)
	if t.skipMalformed(err) != nil {
		return err
	}
	for tp, state := range states {
		if state.Version != results[tp].State.Version {
			t.machine.SetState(tp, state)
		}
	}
	return t.readTopics(ctx, sorted(topics)) // Someone may be removing the whole topic.
}

func (t *term) writeTopics(ctx context.Context, writes Writes) error {
	outcomes := make([]error, len(writes.Topics))
	var group errgroup.Group
	group.SetLimit(topicsInFlight)
	for i, write := range writes.Topics {
		group.Go(func() error {
			outcomes[i] = t.writeTopic(ctx, write)
			if endsTerm(ctx, outcomes[i]) {
				return outcomes[i]
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var conflicts []string
	for i, write := range writes.Topics {
		switch err := outcomes[i]; {
		case err == nil:
			t.machine.TopicWritten(write)
		case errors.Is(err, zkmeta.ErrBadVersion), errors.Is(err, zkmeta.ErrNoNode):
			conflicts = append(conflicts, write.Name)
		default:
			t.Log.Errorf("Skipping topic %s: %v", write.Name, err)
			t.machine.SkipTopic(write.Name)
		}
	}
	return t.readTopics(ctx, conflicts)
}

func endsTerm(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, zkmeta.ErrFenced) || errors.Is(err, zkmeta.ErrSessionLost))
}

func (t *term) writeTopic(ctx context.Context, write TopicWrite) error {
	if write.SaveID {
		if err := t.zk.SaveTopicID(ctx, write.Name, t.storedID(write.ID)); err != nil {
			return err
		}
	}
	if write.Update {
		write.ID = t.storedID(write.ID)
		return t.zk.UpdateTopic(ctx, write.Topic)
	}
	return nil
}

func (t *term) writeDeletions(ctx context.Context, writes Writes) error {
	err := wait.Pipeline(ctx, len(writes.DeletedTopics), topicsInFlight, func(ctx context.Context, i int) error {
		return t.zk.SaveDeletedTopic(ctx, writes.DeletedTopics[i])
	})
	if err != nil {
		return err
	}
	for _, record := range writes.DeletedTopics {
		t.machine.SetDeletedTopic(record)
	}
	err = wait.Pipeline(ctx, len(writes.DeleteTopics), topicsInFlight, func(ctx context.Context, i int) error {
		name := writes.DeleteTopics[i]
		return t.tolerate(t.zk.DeleteTopic(ctx, name, t.machine.partitionCount(name)))
	})
	if err != nil {
		return err
	}
	for _, name := range writes.DeleteTopics {
		t.machine.TopicDeleted(name)
	}
	for _, name := range writes.RefuseDeletes {
		t.Log.Warnf("Dropping the request to delete topic %q: it does not exist, is internal, or delete.topic.enable is false", name)
		if err := t.tolerate(t.zk.DropDeleteRequest(ctx, name)); err != nil {
			return err
		}
		t.machine.DeleteRefused(name)
	}
	return nil
}

// writeRequests tells the machine what it wrote. If that met a conflict, the watch has fired and
// the request will be read again.
func (t *term) writeRequests(ctx context.Context, writes Writes) error {
	if write := writes.Reassign; write != nil {
		if err := t.zk.UpdateReassignRequest(ctx, write.Remaining, write.Version); endsTerm(ctx, err) {
			return err
		} else if err != nil {
			t.Log.Warnf("Could not update the request to reassign partitions: %v", err)
		}
		version := write.Version + 1
		if len(write.Remaining) == 0 {
			version = roles.NotWritten
		}
		t.machine.SetReassignRequest(write.Remaining, version)
	}
	if write := writes.Election; write != nil {
		if err := t.zk.DropElectionRequest(ctx, write.Version); endsTerm(ctx, err) {
			return err
		} else if err != nil {
			t.Log.Warnf("Could not remove the request for a preferred replica election: %v", err)
		}
		t.machine.SetElectionRequest(nil, roles.NotWritten)
	}
	return nil
}
