package witness

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// fileName is in each log directory.
const fileName = "gregor-witness"

// record is what the file holds, as JSON behind a checksum.
type record struct {
	Version int             `json:"version"`
	Broker  int32           `json:"broker"`
	Disk    znode.DiskCount `json:"disk"`
	Seen    Epochs          `json:"seen"`
}

// read returns the furthest record in the directories, and whether all of them have it.
func read(dirs []string, brokerID int32) (furthest record, everywhere bool, err error) {
	records := make([]record, len(dirs))
	for i, dir := range dirs {
		stored, err := disk.ReadFile(disk.OS{}, filepath.Join(dir, fileName))
		if err != nil {
			return record{}, false, err
		}
		// One that a power cut tore, or that was copied from another broker, says nothing.
		if data, sound := format.DecodeCopy(stored); !sound || json.Unmarshal(data, &records[i]) != nil || records[i].Broker != brokerID {
			records[i] = record{}
		}
	}
	furthest = slices.MaxFunc(records, func(a, b record) int { return cmp.Compare(a.Disk.Count, b.Disk.Count) })
	everywhere = !slices.ContainsFunc(records, func(r record) bool { return r.Disk != furthest.Disk })
	if furthest.Disk.ID == "" {
		return record{Version: 1, Broker: brokerID, Disk: znode.DiskCount{ID: kafka.NewID().String()}}, false, nil
	}
	return furthest, everywhere, nil
}

// write overwrites the file in place, which works on a full disk too.
func (r record) write(dirs []string, sync bool) (err error) {
	data := format.EncodeCopy(znode.Encode(r))
	for _, dir := range dirs {
		err = errors.Join(err, disk.WriteFile(disk.OS{}, filepath.Join(dir, fileName), data, sync))
	}
	return err
}
