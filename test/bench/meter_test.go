//go:build bench && linux

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// cpu is the user and system time that all the brokers have used.
func (t *trial) cpu() (total time.Duration) {
	for _, b := range t.brokers {
		const schedulerClock = 2 // As clock_getcpuclockid(3) has it. The ticks in /proc are too coarse.
		total += t.clock(int32(^b.pid()<<3 | schedulerClock))
	}
	return total
}

func (t *trial) clock(id int32) time.Duration {
	var now unix.Timespec
	t.must(unix.ClockGettime(id, &now))
	return time.Duration(now.Nano())
}

var readBytes = regexp.MustCompile(`(?m)^read_bytes: (\d+)`)

// diskReads is the bytes that the first broker has had to fetch from the disk.
func (t *trial) diskReads() float64 {
	counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", t.brokers[0].pid()))
	t.must(err)
	bytes, err := numberIn(counts, readBytes)
	t.must(err)
	return bytes
}

// stolenTicks finds the time in which a virtual machine's cores had work and were not run.
var stolenTicks = regexp.MustCompile(`^cpu +(?:\d+ ){7}(\d+)`)

// stealMeter returns a function that gives the percentage of CPU time stolen since the call.
func (t *trial) stealMeter() (percent func() float64) {
	seconds := func() float64 {
		const ticksPerSecond = 100
		stat, err := os.ReadFile("/proc/stat")
		t.must(err)
		ticks, err := numberIn(stat, stolenTicks)
		t.must(err)
		return ticks / ticksPerSecond
	}
	before, began := seconds(), time.Now()
	return func() float64 {
		return 100 * (seconds() - before) / time.Since(began).Seconds() / float64(runtime.NumCPU())
	}
}

var anonymousKiB = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)

// memory is the anonymous resident MiB of the broker that has most. The page cache is no part of it.
func (c *cluster) memory() (most float64, err error) {
	for _, b := range c.brokers {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.pid()))
		if err != nil {
			return 0, err
		}
		kiB, err := numberIn(status, anonymousKiB)
		if err != nil {
			return 0, err
		}
		most = max(most, kiB/1024)
	}
	return most, nil
}

func (t *trial) peakMemory(during func()) float64 {
	var peak float64
	done, sampled := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			now, err := t.memory()
			if peak = max(peak, now); err != nil {
				sampled <- err
				return
			}
			select {
			case <-time.After(50 * time.Millisecond):
			case <-done:
				sampled <- nil
				return
			}
		}
	}()
	func() {
		defer close(done)
		during()
	}()
	t.must(<-sampled)
	return peak
}

func numberIn(text []byte, pattern *regexp.Regexp) (float64, error) {
	found := pattern.FindSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("nothing matches %s", pattern)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// counter reads a metric of Gregor's first broker.
func (t *trial) counter(name string) float64 {
	page, err := t.get("/metrics")
	t.must(err)
	value, err := numberIn(page, regexp.MustCompile(`(?m)^`+name+` (\S+)$`))
	t.must(err)
	return value
}

// profile samples the next few seconds. The function that it returns waits for the file.
func (t *trial) profile(dir, name string) (wait func()) {
	saved := make(chan error, 1)
	go func() {
		profile, err := t.get("/debug/pprof/profile?seconds=5")
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+".pprof"), profile, 0o600)
		}
		saved <- err
	}()
	return func() { t.must(<-saved) }
}

func (c *cluster) get(path string) ([]byte, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get("http://" + c.metricsAddr + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // It was only read.
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}
