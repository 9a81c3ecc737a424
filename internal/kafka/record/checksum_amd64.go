package record

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// Each legacy message has a CRC-32 of its own, and hash/crc32 is made for long inputs: it folds
// one block into the next, and then goes byte by byte. Here the blocks do not wait for each other.
//
// Read little-endian as a polynomial, data of n bits has the remainder data/xⁿ, modulo the CRC's
// polynomial. So each word is multiplied by the power of x for its distance from the end.

const (
	crcBlock = 16
	// mostFolded is about where hash/crc32 catches up.
	mostFolded = 32 * crcBlock
)

// messageChecksum computes the CRC of a legacy message.
func messageChecksum(message Batch) uint32 {
	size := uint(len(message) - magicAt)
	if size > mostFolded || !cpu.X86.HasPCLMULQDQ {
		return crc32.ChecksumIEEE(message[magicAt:])
	}
	// The first block is filled up with the bytes before the magic, which the mask makes zeros.
	spare := -size & (crcBlock - 1)
	mask, powers := &crcTables.mask[crcBlock-spare], &crcTables.powers[(mostFolded-size-spare)/8]
	return foldBlocks(&message[magicAt-spare], size+spare, mask, powers) ^ crcTables.ofZeros[size]
}

// foldBlocks returns the remainder of one or more whole blocks. It reads a block from mask, which
// applies to the first, and a power for each word.
//
//go:noescape
func foldBlocks(blocks *byte, size uint, mask *byte, powers *uint64) uint32

type foldingTables struct {
	mask    [2 * crcBlock]byte
	powers  [mostFolded / 8]uint64
	ofZeros [mostFolded + 1]uint32 // by size: how a CRC differs from a remainder
}

var crcTables = func() (tables foldingTables) {
	for i := range crcBlock {
		tables.mask[crcBlock+i] = 0xff
	}
	var zeros [8]byte
	power := uint32(1) // foldBlocks makes the last word's division.
	for i := len(tables.powers) - 1; i >= 0; i-- {
		tables.powers[i] = uint64(power)
		power = ^crc32.Update(^power, crc32.IEEETable, zeros[:])
	}
	for size := range mostFolded {
		tables.ofZeros[size+1] = crc32.Update(tables.ofZeros[size], crc32.IEEETable, zeros[:1])
	}
	return tables
}()
