//go:build !amd64

package record

import "hash/crc32"

// messageChecksum computes the CRC of a legacy message.
func messageChecksum(message Batch) uint32 { return crc32.ChecksumIEEE(message[magicAt:]) }
