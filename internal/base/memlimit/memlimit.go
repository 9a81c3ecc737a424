// Package memlimit tells Go's collector of the cap on the process's memory. By itself the collector
// lets the heap grow to twice what is live, and a process can be killed for its garbage.
package memlimit

import (
	"io/fs"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
)

// noCap is above any real cap, and below the numbers that systems write for none.
const noCap = 1 << 60

// Apply sets the collector's limit and returns it in bytes. It does nothing, and returns 0, if
// there is no cap or GOMEMLIMIT is set.
func Apply() int64 {
	capBytes := cgroupCap(os.DirFS("/"))
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) == nil {
		capBytes = min(capBytes, data.Cur)
	}
	if capBytes == noCap || os.Getenv("GOMEMLIMIT") != "" {
		return 0
	}
	// The rest is for gaps in the heap, for large buffers taken between collections, and for the page cache.
	limit := int64(capBytes / 2)
	debug.SetMemoryLimit(limit)
	return limit
}

// cgroupCap is the least cap of the process's control group and of those above it. A file that is
// missing, or that says "max", sets none.
func cgroupCap(root fs.FS) uint64 {
	firstLine := func(file, after string) string {
		text, _ := fs.ReadFile(root, file)
		_, rest, _ := strings.Cut("\n"+string(text), "\n"+after)
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	files := []string{"memory/memory.limit_in_bytes", "memory.max"} // Versions 1 and 2, as a container sees them.
	for group := path.Clean("/" + firstLine("proc/self/cgroup", "0::")); group != "/"; group = path.Dir(group) {
		files = append(files, path.Join(group, "memory.max"))
	}
	least := uint64(noCap)
	for _, file := range files {
		if capBytes, err := strconv.ParseUint(firstLine(path.Join("sys/fs/cgroup", file), ""), 10, 64); err == nil {
			least = min(least, capBytes)
		}
	}
	return least
}
