package record

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestMessageChecksumIsTheStandardOne(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	noise := make([]byte, 2000)
	for size := smallestEntry[0]; size < 1500; size++ {
		_, err := random.Read(noise)
		must(t, err)
		for start := range 17 {
			message := noise[start:][:size]
			if got, want := messageChecksum(message), crc32.ChecksumIEEE(message[magicAt:]); got != want {
				t.Fatalf("%d bytes from %d give %#x, want %#x", size, start, got, want)
			}
		}
	}
}
