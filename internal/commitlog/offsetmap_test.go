package commitlog

import (
	"math/rand/v2"
	"testing"
)

func TestOffsetMapAgreesWithAGoMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, maxKeys := range []int{1, 2, 3, 511, 512, 513, 2048, 9001} {
		keys := make([]keyHash, 2*maxKeys)
		for i := range keys {
			keys[i] = keyHash{random.Uint64() | 0xff, uint64(i)}
			if i%2 == 1 { // Half of a hash is not the key.
				keys[i][0] = keys[i-1][0]
			}
		}
		m, want := newOffsetMap(maxKeys), map[keyHash]int64{}
		for offset := int64(0); !m.full(); offset++ {
			key := keys[random.IntN(len(keys))]
			m.put(keyedOffset{key, offset})
			want[key] = offset
		}
		equal(t, "keys", len(want), maxKeys)
		for _, key := range keys {
			last := want[key]
			equal(t, "the last is superseded", m.supersedes(keyedOffset{key, last}), false)
			if last > 0 {
				equal(t, "the one before is superseded", m.supersedes(keyedOffset{key, last - 1}), true)
			}
		}
	}
}
