package perf

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
)

// Payloads returns the value of the nth record, which is valid until the next call.
type Payloads func(n int64) []byte

// RandomLetters makes values of capital letters, as Kafka's tool does.
func RandomLetters(size int, random *rand.Rand) Payloads {
	// Values are cut from a pool, so that making them is not what is measured. The pool is far
	// larger than a batch, so that they compress no better than fresh ones.
	const spare = 4 << 20
	pool := make([]byte, size+spare)
	for i := range pool {
		pool[i] = 'A' + byte(random.IntN(26))
	}
	return func(int64) []byte { return pool[random.IntN(spare):][:size] }
}

// Counting makes the values 0, 1, 2 and so on.
func Counting() Payloads {
	var digits []byte
	return func(n int64) []byte {
		digits = strconv.AppendInt(digits[:0], n, 10)
		return digits
	}
}

// DrawnFrom picks each value from the pieces of a text.
func DrawnFrom(text []byte, delimiter string, random *rand.Rand) (Payloads, error) {
	if delimiter == "" {
		return nil, errors.New("the delimiter is empty")
	}
	pieces := slices.DeleteFunc(bytes.Split(text, []byte(delimiter)), func(piece []byte) bool { return len(piece) == 0 })
	if len(pieces) == 0 {
		return nil, errors.New("it holds no payloads")
	}
	return func(int64) []byte { return pieces[random.IntN(len(pieces))] }, nil
}
