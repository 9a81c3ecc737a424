package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// Code names the cause of a refusal or a failure, for scripts. The manual lists them, and they do not change.
type Code string

// The causes that concern one partition.
const (
	CodeMalformed      Code = "malformed"
	CodeUnknownZnode   Code = "unknown-znode"
	CodeConflict       Code = "conflict"
	CodeTopicMissing   Code = "topic-missing"
	CodeTopicRecreated Code = "topic-recreated"
	CodePastEnd        Code = "past-end"
	CodeBelowStart     Code = "below-start"
	CodeTargetAhead    Code = "target-ahead"
	CodeTargetBehind   Code = "target-behind"
	CodeTargetMissing  Code = "target-missing"
	CodeTargetMoved    Code = "target-moved"
	CodeRecordsDiffer  Code = "records-differ"
	CodeRecordsUnknown Code = "records-unknown"
	// CodeNotMirrored is of a partition whose copy has not begun, and CodeNotCopied of one whose copy is behind.
	CodeNotMirrored Code = "not-mirrored"
	CodeNotCopied   Code = "not-copied"
)

// The causes that can concern a group or the whole run.
const (
	CodeNotAuthorized   Code = "not-authorized"
	CodeUnavailable     Code = "unavailable"
	CodeLive            Code = "group-live"
	CodeNewConsumer     Code = "new-consumer"
	CodeStale           Code = "stale"
	CodeNotFound        Code = "not-found"
	CodeOtherCluster    Code = "other-cluster"
	CodeZooKeeperTooOld Code = "zookeeper-too-old"
	CodeBadFile         Code = "bad-file"
	CodeJournal         Code = "journal"
	CodeInterrupted     Code = "interrupted"
	CodeFailed          Code = "failed"
)

type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// Errorf makes an error that has the code.
func (c Code) Errorf(format string, args ...any) error { return c.wrap(fmt.Errorf(format, args...)) }

// wrap leaves nil, and an error that has a code, as they are.
func (c Code) wrap(err error) error {
	if _, has := errors.AsType[codedError](err); has || err == nil {
		return err
	}
	return codedError{err, c}
}

func codeOf(err error) Code {
	if coded, has := errors.AsType[codedError](err); has {
		return coded.code
	}
	switch {
	case errors.Is(err, context.Canceled):
		return CodeInterrupted
	case errors.Is(err, groups.ErrActive):
		return CodeLive
	case errors.Is(err, groups.ErrNotFound):
		return CodeNotFound
	case errs.IsAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, zkmeta.ErrNoAuth):
		return CodeNotAuthorized
	case errors.Is(err, zkmeta.ErrMalformed):
		return CodeMalformed
	case route.Retriable(err), errs.IsAny(err, context.DeadlineExceeded, zkmeta.ErrSessionLost):
		return CodeUnavailable
	}
	return CodeFailed
}

// Problem is a cause, in words and as a code.
type Problem struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// ProblemOf gives an error its code.
func ProblemOf(err error) Problem { return Problem{codeOf(err), err.Error()} }
