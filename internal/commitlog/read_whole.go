package commitlog

import "sort"

// WithoutCutBatch drops the part of a batch that a range ends in, which its reader would throw away
// and ask for again. It does no I/O, and so leaves a range alone that is not among the newest batches.
func (l *Log) WithoutCutBatch(r Range) Range {
	if r.Position+int64(r.Size) >= r.end {
		return r
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s, end := l.active(), r.Position+int64(r.Size)
	if s.file != r.file || !r.Valid() {
		return r
	}
	begun := sort.Search(len(s.recent), func(i int) bool { return int64(s.recent[i].position) > end })
	if begun > 0 && int64(s.recent[begun-1].position) > r.Position {
		r.Size = int(int64(s.recent[begun-1].position) - r.Position)
	}
	return r
}
