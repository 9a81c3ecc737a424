package memlimit

import (
	"testing"
	"testing/fstest"
)

func TestCgroupCap(t *testing.T) {
	const groups = "sys/fs/cgroup/"
	for name, test := range map[string]struct {
		files map[string]string
		want  uint64
	}{
		"no control groups": {nil, noCap},
		"a container":       {map[string]string{"proc/self/cgroup": "0::/", groups + "memory.max": "500"}, 500},
		"version 1":         {map[string]string{groups + "memory/memory.limit_in_bytes": "500"}, 500},
		"version 1, no cap": {map[string]string{groups + "memory/memory.limit_in_bytes": "9223372036854771712"}, noCap},
		"a service in a slice": {map[string]string{
			"proc/self/cgroup": "1:name=systemd:/\n0::/a/b/c", groups + "a/memory.max": "500", groups + "a/b/memory.max": "900", groups + "a/b/c/memory.max": "max",
		}, 500},
	} {
		root := fstest.MapFS{}
		for file, text := range test.files {
			root[file] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		if got := cgroupCap(root); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
