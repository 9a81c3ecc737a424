package znode

import "slices"

// Witness is /admin/gregor_brokers/<id>. Only that broker writes it, and it keeps the same count in its
// log directories. The znode is made anew whenever the broker starts on other directories.
type Witness struct {
	Version int `json:"version"`
	// Disks are the sets of log directories that the broker has run on, the latest first.
	Disks []DiskCount `json:"disks"`
	// SetAside is the last few times that this run set records aside.
	SetAside []SetAside `json:"set_aside,omitempty"`
}

// DiskCount counts the changes in the cluster that a broker has seen while on one set of log directories.
type DiskCount struct {
	ID    string `json:"id"`
	Count int64  `json:"count"`
}

// SetAside tells of records that a broker took out of a log, and kept.
type SetAside struct {
	Partition string `json:"partition"`
	Path      string `json:"path"`
	Reason    string `json:"reason"`
}

// Knows reports whether the znode has counted as far as the disk has. If not, ZooKeeper has gone back in time.
func (w Witness) Knows(disk DiskCount) bool {
	return disk.Count == 0 || slices.ContainsFunc(w.Disks, func(known DiskCount) bool { return known.ID == disk.ID && known.Count >= disk.Count })
}

// IsLatest reports whether the broker last ran on a disk.
func (w Witness) IsLatest(disk DiskCount) bool { return len(w.Disks) > 0 && w.Disks[0].ID == disk.ID }

// With gives the disks with one put first.
func (w Witness) With(disk DiskCount) []DiskCount {
	const remembered = 64
	others := slices.DeleteFunc(slices.Clone(w.Disks), func(known DiskCount) bool { return known.ID == disk.ID })
	return append([]DiskCount{disk}, others[:min(len(others), remembered-1)]...)
}
