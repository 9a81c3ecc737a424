package lab

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

func (x *experiment) state(tp kafka.TopicPartition) zkmeta.PartitionState {
	state, err := x.conn.PartitionState(x.ctx, tp)
	x.must(err)
	return state
}

func (x *experiment) awaitLeader(id int32) {
	x.until(fmt.Sprintf("the leader of %s is %d", first, id), func() bool { return x.state(first).Leader == id })
}

func (x *experiment) awaitISR(ids ...int32) {
	x.until(fmt.Sprintf("the ISR of %s is %v", first, ids), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(x.state(first).ISR)), ids)
	})
}

// awaitAll waits until the state of every one of the partitions is as wanted.
func (x *experiment) awaitAll(what string, partitions []kafka.TopicPartition, wanted func(zkmeta.PartitionState) bool) {
	x.until(what, func() bool {
		states, err := x.conn.PartitionStates(x.ctx, partitions)
		x.must(err)
		return !slices.ContainsFunc(partitions, func(tp kafka.TopicPartition) bool { return !wanted(states[tp]) })
	})
}

// offsetAt asks the leader for route.Earliest, route.Latest (the high watermark) or a time's offset.
func (x *experiment) offsetAt(tp kafka.TopicPartition, at int64) int64 {
	offsets, err := x.routes.ListOffsets(x.ctx, []kafka.TopicPartition{tp}, at)
	x.must(err)
	return offsets[tp]
}

// metric reads one series of a broker's /metrics. One that is not there yet counts as 0.
func (x *experiment) metric(id int32, series string) int64 {
	request, err := http.NewRequestWithContext(x.ctx, http.MethodGet, "http://"+x.httpAddrs[id]+"/metrics", nil)
	x.must(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	x.must(err)
	defer func() { _ = response.Body.Close() }() // Nothing is lost if closing fails.
	x.require(response.StatusCode == http.StatusOK, "broker %d serves its metrics", id)
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if text, found := strings.CutPrefix(lines.Text(), series+" "); found {
			value, err := strconv.ParseFloat(text, 64)
			x.must(err)
			return int64(value)
		}
	}
	x.must(lines.Err())
	return 0
}
