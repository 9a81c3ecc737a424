package migrate

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// shelfMemory is how much a shelf holds before it takes a file.
const shelfMemory = 2 << 20

// shelf keeps a value for each group, packed, and in a temporary file once they are many. So a
// run's memory does not grow with its offsets. It is safe for concurrent use.
type shelf[T any] struct {
	mu       sync.Mutex
	slots    map[string]slot
	inMemory int
	file     *os.File // It has no name, and goes with the shelf.
	fileSize int64
}

type slot struct {
	packed     []byte // nil if it is in the file
	at         int64
	size, room int
}

func newShelf[T any]() *shelf[T] { return &shelf[T]{slots: map[string]slot{}} }

func (s *shelf[T]) put(name string, value *T) error {
	var plain bytes.Buffer
	if err := gob.NewEncoder(&plain).Encode(value); err != nil {
		return err
	}
	packed := bytes.Clone(s2.Encode(nil, plain.Bytes()))
	s.mu.Lock()
	defer s.mu.Unlock()
	place := s.slots[name]
	s.inMemory -= len(place.packed)
	place.packed, place.size = nil, len(packed)
	if place.room == 0 && s.inMemory+len(packed) <= shelfMemory {
		place.packed, s.inMemory = packed, s.inMemory+len(packed)
	} else if err := s.write(&place, packed); err != nil {
		return fmt.Errorf("keep what was read in a temporary file: %w", err)
	}
	s.slots[name] = place
	return nil
}

// write leaves room to spare, so that a value which is replaced again and again stays in its place.
func (s *shelf[T]) write(place *slot, packed []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "gregor-migrate-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	if len(packed) > place.room {
		place.at, place.room = s.fileSize, len(packed)*3/2
		s.fileSize += int64(place.room)
	}
	_, err = s.file.WriteAt(packed, place.at)
	return err
}

// get gives nil for a name that was never put.
func (s *shelf[T]) get(name string) (*T, error) {
	packed, err := s.read(name)
	if packed == nil || err != nil {
		return nil, err
	}
	plain, err := s2.Decode(nil, packed)
	if err != nil {
		return nil, err
	}
	value := new(T)
	return value, gob.NewDecoder(bytes.NewReader(plain)).Decode(value)
}

func (s *shelf[T]) read(name string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	place, found := s.slots[name]
	if !found || place.packed != nil {
		return place.packed, nil
	}
	packed := make([]byte, place.size)
	_, err := s.file.ReadAt(packed, place.at)
	return packed, err
}

func (s *shelf[T]) names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.slots))
}

// each visits the values in the order of their names.
func (s *shelf[T]) each(visit func(*T) error) error {
	for _, name := range s.names() {
		value, err := s.get(name)
		if err == nil {
			err = visit(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
