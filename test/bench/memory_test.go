//go:build bench && linux

package bench

import "golang.org/x/sys/unix"

// touchMemory leaves so many bytes of memory just freed, for the page cache to take next. A virtual machine's
// host takes back what has been free for some seconds, and the first use after that costs more than the write.
func (t *trial) touchMemory(bytes int) {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	t.must(err)
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // Only faster.
	for i := 0; i < len(memory); i += unix.Getpagesize() {
		memory[i] = 1
	}
	t.must(unix.Munmap(memory))
}
