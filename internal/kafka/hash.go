package kafka

import (
	"encoding/binary"
	"math"
	"unicode/utf16"
)

// HashCode is Java's String.hashCode, which runs over UTF-16 code units.
func HashCode(s string) int32 {
	var hash int32
	for _, r := range s {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	return hash
}

// PartitionByHashCode places a group among the offsets topic's partitions, and a key as the
// Scala producer of 0.8.2 did. The count must be positive.
func PartitionByHashCode(s string, partitions int32) int32 {
	hash := HashCode(s)
	if hash == math.MinInt32 { // It has no absolute value; Kafka takes 0.
		return 0
	}
	return max(hash, -hash) % partitions
}

// PartitionByMurmur2 places a key as the Java producer does. The count must be positive.
func PartitionByMurmur2(key []byte, partitions int32) int32 {
	return int32(murmur2(key)&math.MaxInt32) % partitions
}

func murmur2(data []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
