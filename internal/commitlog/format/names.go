// Package format encodes and decodes the names and the small files of a Kafka log directory.
// It does no I/O. The records in a .log file are package record's.
package format

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// Suffixes of the files that are named after an offset.
const (
	Log         = ".log"
	OffsetIndex = ".index"
	TimeIndex   = ".timeindex"
	Snapshot    = ".snapshot"
	TxnIndex    = ".txnindex"
)

// Indexes are the suffixes of the files that can be made again from a Log.
var Indexes = []string{OffsetIndex, TimeIndex, TxnIndex}

// Suffixes that follow those while a file is being replaced or removed.
const (
	Cleaned = ".cleaned"
	Swap    = ".swap"
	Deleted = ".deleted"
)

// Other files in a partition's directory.
const (
	EpochsFile    = "leader-epoch-checkpoint"
	PartitionFile = "partition.metadata"
	// ReplacementFile holds the leader epoch in which the log took the place of a lost one.
	ReplacementFile = "gregor-replacement-epoch"
	// JoinedFile says from which offset the segments of a compacted log join up.
	JoinedFile = "gregor-joined-from"
	// LegacyEpochsFile is EpochsFile for messages, which carry no leader epoch. LegacyPartitionFile is
	// PartitionFile for a log that may go back to a Kafka without topic ids. Such a Kafka would let both go
	// stale, so they have the ending of files that every Kafka removes when it opens a log.
	LegacyEpochsFile    = "gregor-leader-epochs" + Deleted
	LegacyPartitionFile = "gregor-topic-id" + Deleted
	// ResumeFile holds the least offset of the next message, in a log that has lost its end.
	ResumeFile = "gregor-resume-at" + Deleted
	// TxnSumsFile holds the checksum that a TxnIndex lacks, for each of them. Kafka would let it go stale too.
	TxnSumsFile = "gregor-txnindex-sums" + Deleted
	// SetAsideFile is a SetAsideNote, in a directory that ends in StrayDir.
	SetAsideFile = "gregor-set-aside.json"
)

// TopicIDFiles are those that may hold a partition's topic id. The first that exists counts.
var TopicIDFiles = []string{PartitionFile, LegacyPartitionFile}

// Files at the top of a log directory.
const (
	LockFile           = ".lock"
	CleanShutdownFile  = ".kafka_cleanshutdown"
	MetaFile           = "meta.properties"
	RecoveryPointsFile = "recovery-point-offset-checkpoint"
	HighWatermarksFile = "replication-offset-checkpoint"
	StartOffsetsFile   = "log-start-offset-checkpoint"
	CleanerFile        = "cleaner-offset-checkpoint"
	// StartOffsetsCopyFile is StartOffsetsFile with a checksum.
	StartOffsetsCopyFile = "gregor-log-start-offsets"
)

// Endings of a partition's directory once it is no longer served.
const (
	DeletedDir = "-delete"
	StrayDir   = "-stray"
)

// NestDir holds the directories with those endings, out of Kafka's sight. That stops at a name whose
// ending it does not know, and takes this for an empty log. No topic can have the name.
const NestDir = "gregor-set+aside-0"

const offsetDigits = 20

// FileName names the file of an offset.
func FileName(offset int64, suffix string) string {
	return fmt.Sprintf("%0*d%s", offsetDigits, offset, suffix)
}

// ParseFileName undoes FileName.
func ParseFileName(name string) (offset int64, suffix string, ok bool) {
	if strings.IndexByte(name, '.') != offsetDigits {
		return 0, "", false
	}
	parsed, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	return int64(parsed), name[offsetDigits:], err == nil
}

// ParseDirName reads the name of a partition's directory, such as "haha-0".
func ParseDirName(name string) (kafka.TopicPartition, bool) {
	dash := strings.LastIndexByte(name, '-')
	partition, err := strconv.ParseUint(name[dash+1:], 10, 31)
	tp := kafka.TopicPartition{Topic: name[:max(dash, 0)], Partition: int32(partition)}
	return tp, err == nil && tp.String() == name && kafka.ValidateTopic(tp.Topic) == nil
}

// RetiredDirName names a directory that ends in DeletedDir or StrayDir. A long topic is
// shortened, so that the name stays within what file systems allow.
func RetiredDirName(tp kafka.TopicPartition, unique kafka.ID, ending string) string {
	const longestName = 255
	rest := fmt.Sprintf("-%d.%s%s", tp.Partition, hex.EncodeToString(unique[:]), ending)
	return tp.Topic[:min(len(tp.Topic), longestName-len(rest))] + rest
}

var deletedDirName = regexp.MustCompile(`^.+-\d+\.[0-9a-f]{32}` + DeletedDir + `$`)

// IsDeletedDir reports whether a broker gave a directory its name in order to remove it. The
// ending alone does not show that: an operator may keep a copy as "haha-0.do-not-delete".
func IsDeletedDir(name string) bool { return deletedDirName.MatchString(name) }

var strayDirName = regexp.MustCompile(`^(.+-\d+)\.[0-9a-f]{32}` + StrayDir + `$`)

// ParseStrayDirName reads the name of a directory that a broker has set aside. A very long topic is cut short in it.
func ParseStrayDirName(name string) (kafka.TopicPartition, bool) {
	match := strayDirName.FindStringSubmatch(name)
	if match == nil {
		return kafka.TopicPartition{}, false
	}
	return ParseDirName(match[1])
}
