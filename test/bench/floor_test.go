//go:build bench && linux

package bench

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// besideFloor is producing, with a run of the floor after each of Gregor's.
func besideFloor(s stream, name string) func(*trial) {
	return withEachLibrary(func(t *trial) {
		figure := Figure{t.label(name) + ", against the floor", "CPU s/GB", Goal{AtMost: 1.25}}
		t.repeat(func() {
			if t.side != Gregor || t.warming {
				t.produceOnce(s, transfer{name: name})
				return
			}
			for range 2 { // The cost of a write varies twofold, so this ratio needs more samples.
				t.results.Add(figure, Gregor, t.produceOnce(s, transfer{name: name}))
				t.results.Add(figure, Peer, t.floor(s))
			}
		})
	})
}

// floor is the CPU s/GB of the least that a broker must do: one thread reads each batch from a socket,
// takes its CRC-32C and appends it to a partition's file. It decodes nothing and answers nobody.
func (t *trial) floor(s stream) float64 {
	batch := noise.bytes[:s.batchBytes()]
	batches, dir := max(1, s.records()*s.size/len(batch)), t.TempDir()
	defer func() { t.must(os.RemoveAll(dir)) }()
	var files [partitions]*os.File
	for i := range files {
		file, err := os.Create(filepath.Join(dir, fmt.Sprint(i)))
		t.must(err)
		defer func() { t.must(file.Close()) }()
		files[i] = file
	}
	t.touchMemory(batches * len(batch))
	sender, receiver := t.blockingSocket()
	var sending errgroup.Group
	sending.Go(func() (err error) {
		defer sender.Close()
		for n := 0; n < batches && err == nil; n++ {
			_, err = sender.Write(batch)
		}
		return err
	})

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	buffer, want := make([]byte, len(batch)), crc32.Checksum(batch, castagnoli)
	before := t.clock(unix.CLOCK_THREAD_CPUTIME_ID)
	var err error
	for n := 0; n < batches && err == nil; n++ {
		if _, err = io.ReadFull(receiver, buffer); err != nil {
			break
		}
		if crc32.Checksum(buffer, castagnoli) != want {
			t.Fatalf("batch %d changed on its way", n)
		}
		_, err = files[n%partitions].Write(buffer)
	}
	used := t.clock(unix.CLOCK_THREAD_CPUTIME_ID) - before
	t.must(errors.Join(err, receiver.Close(), sending.Wait()))
	return perGB(used, batches*len(batch))
}

// blockingSocket connects two ends over loopback. The receiver waits in the kernel, so that its thread has all of its cost.
func (t *trial) blockingSocket() (sender net.Conn, receiver *os.File) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	defer listener.Close()
	sender, err = net.Dial("tcp", listener.Addr().String())
	t.must(err)
	accepted, err := listener.Accept()
	t.must(err)
	defer accepted.Close()
	raw, err := accepted.(*net.TCPConn).SyscallConn()
	t.must(err)
	var fd int
	t.must(raw.Control(func(polled uintptr) { fd, err = unix.FcntlInt(polled, unix.F_DUPFD_CLOEXEC, 0) }))
	t.must(err)
	t.must(unix.SetNonblock(fd, false))
	return sender, os.NewFile(uintptr(fd), "socket")
}

func perGB(used time.Duration, bytes int) float64 { return used.Seconds() / (float64(bytes) / 1e9) }
