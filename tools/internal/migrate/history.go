package migrate

import "github.com/gregor/gregor/internal/kafka"

// history is what a journal's entries add up to, for one partition of one group. Its fields are exported for the shelf.
type history struct {
	// Original is the last thing that the target held which was not of our writing.
	Original         Offset
	OriginalMetadata string
	// Latest is the last offset that was to be written. If that write was lost, the target
	// still holds the one of ours before it: Earlier, which is None if there was none.
	Latest, Earlier Offset
	// Marked is set if both were written with copyMark.
	Marked bool
}

func (h history) wrote(offset Offset, metadata string) bool {
	return offset >= 0 && (offset == h.Latest || offset == h.Earlier) && (!h.Marked || metadata == copyMark)
}

// histories are those of one group.
type histories map[kafka.TopicPartition]history

// judge says who wrote the target's offset: a migration, or somebody who came after the source's offset had been copied.
func (all histories) judge(tp kafka.TopicPartition, f facts, metadata string) (ours, superseded bool) {
	h, known := all[tp]
	ours = f.target >= 0 && metadata == copyMark || known && h.wrote(f.target, metadata)
	return ours, known && !ours && f.target >= 0 && f.source == h.Latest && !all.replaced(tp, f.target, metadata)
}

// replaced reports whether an offset is the one that a migration found in the target, and wrote over.
func (all histories) replaced(tp kafka.TopicPartition, offset Offset, metadata string) bool {
	h, known := all[tp]
	return known && offset == h.Original && metadata == h.OriginalMetadata
}

func (all histories) add(changes []change) {
	for _, c := range changes {
		h, known := all[c.TopicPartition]
		if known && h.wrote(Offset(c.Old), c.OldMetadata) {
			h.Earlier = Offset(c.Old)
		} else if known && Offset(c.Old) == None { // Ours expired. What was there before it is still what to go back to.
			h.Earlier = None
		} else { // Also when a consumer has committed between two runs that share a journal.
			h = history{Original: Offset(c.Old), OriginalMetadata: c.OldMetadata, Earlier: None}
		}
		h.Latest, h.Marked = Offset(c.New), c.NewMetadata == copyMark && (h.Earlier == None || c.OldMetadata == copyMark)
		all[c.TopicPartition] = h
	}
}

// of gives a group's histories. A nil journal has none.
func (j *journal) of(group string) (histories, error) {
	if j == nil {
		return histories{}, nil
	}
	found, err := j.histories.get(group)
	if found == nil || *found == nil {
		return histories{}, err
	}
	return *found, err
}

// remember must not run twice at once for one group.
func (j *journal) remember(entry journalEntry) error {
	all, err := j.of(entry.Group)
	if err != nil {
		return err
	}
	all.add(entry.Changes)
	return j.histories.put(entry.Group, &all)
}
