package record

import (
	"bytes"
	"testing"
)

func TestMessagesOfEveryLengthGetThePlainChecksum(t *testing.T) {
	for size := range 20 * crcBlock {
		for magic := range int8(2) {
			written := Record{Offset: 7, Timestamp: 9, Value: bytes.Repeat([]byte{byte(size)}, size)}
			if err := Batch(appendMessage([]byte("before"), magic, 0, &written)[len("before"):]).Verify(); err != nil {
				t.Errorf("%d bytes in magic %d: %v", size, magic, err)
			}
		}
	}
}
